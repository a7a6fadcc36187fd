#pragma once

#include "core/backend.hpp"
#include "core/bad_index.hpp"

namespace dlops::cpu {

std::shared_ptr<detail::StreamState> make_stream(int index, const StreamOptions& options,
                                                 std::optional<void*> borrowed);
/// For a kernel that has to complete its outputs first, and then calls `throw_recorded_error`.
void record_error(detail::StreamState& stream, const core::BadIndex& error);
detail::Pool& device_pool(int index);
detail::Pool& pinned_pool(int index);

}  // namespace dlops::cpu
