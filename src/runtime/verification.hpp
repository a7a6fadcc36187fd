#pragma once

#include <functional>
#include <string_view>

#include "core/stream_state.hpp"

namespace dlops::core {

/// Whether the stream's next Safe call is one of the chosen fraction. In the stream's turn.
bool is_chosen_for_verification(detail::StreamState& stream);

/// Calls `launch` twice, from the same state of the outputs in the stream's `footprints`.
void launch_verified(const Stream& stream, std::string_view op, std::string_view kernel,
                     const std::function<void()>& launch);

}  // namespace dlops::core
