#pragma once

#include <cstdint>

namespace dlops::core {

// The values of cudaStreamLegacy and cudaStreamPerThread.
inline constexpr std::uintptr_t legacy_handle = 1;
inline constexpr std::uintptr_t per_thread_handle = 2;

}  // namespace dlops::core
