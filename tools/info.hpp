#pragma once

// What `dlops info` reports.

#include <dlops/core/kernel.hpp>
#include <dlops/runtime/health.hpp>
#include <string>
#include <vector>

namespace command {

struct DeviceInfo {
  dlops::Device device;
  /// Empty if the device cannot be opened, and `error` then says why.
  std::string name{};
  std::string error{};
  dlops::DeviceHealth health{};
};

struct Info {
  std::string_view version;
  int numerics_version;
  std::vector<dlops::LibraryVersion> libraries;
  std::vector<std::string> cpu_targets;
  std::vector<DeviceInfo> devices;
  std::vector<dlops::KernelInfo> kernels;
};

/// The CPU, and then every GPU.
std::vector<dlops::Device> all_devices();

/// "cpu" or "cuda".
std::string_view name_of(dlops::DeviceKind kind);

Info gather_info();
void print_as_text(const Info& info);

}  // namespace command
