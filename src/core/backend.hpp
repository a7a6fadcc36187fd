#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/dtypes.hpp"
#include "core/registry.hpp"
#include "core/stream_state.hpp"

namespace dlops::core {

struct Hardware {
  std::string bus_id{};  ///< PCI's; empty for the CPU
  bool ecc_enabled = false;
};

/// All that the core knows of a back end. Those that take a device's index throw DeviceError if it
/// is missing.
struct Backend {
  int (*device_count)();
  std::string (*device_name)(int index);
  /// Wraps `borrowed` if there is one.
  std::shared_ptr<detail::StreamState> (*make_stream)(int index, const StreamOptions& options,
                                                      std::optional<void*> borrowed);
  detail::Pool& (*device_pool)(int index);
  detail::Pool& (*pinned_pool)(int index);
  Hardware (*hardware)(int index);
  /// Appends every op's kernels, in the order in which they are tried.
  void (*list_kernels)(KernelList& kernels) = [](KernelList&) {};
  void (*list_libraries)(std::vector<LibraryVersion>& libraries) = [](auto&) {};
  /// Mark a span of this thread's time for a profiler. The CUDA back end's serve all devices.
  void (*begin_range)(const char* name) = [](const char*) {};
  void (*end_range)() = [] {};
};

extern const Backend cpu_backend;
/// CMake links either src/cuda or no_cuda.cpp.
extern const Backend cuda_backend;

const Backend& backend_of(Device device);

/// A memcpy, on several threads if it is long.
void copy_on_host(const void* source, void* destination, std::size_t bytes);

class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name) { cuda_backend.begin_range(name); }
  ~ProfilerRange() { cuda_backend.end_range(); }
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
};

}  // namespace dlops::core
