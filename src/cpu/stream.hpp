#pragma once

#include "core/backend.hpp"

namespace dlops::cpu {

std::shared_ptr<detail::StreamState> make_stream(int index, const StreamOptions& options,
                                                 std::optional<void*> borrowed);
detail::Pool& device_pool(int index);
detail::Pool& pinned_pool(int index);

}  // namespace dlops::cpu
