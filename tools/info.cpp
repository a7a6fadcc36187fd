#include "info.hpp"

#include <fmt/core.h>

#include <dlops/core/error.hpp>
#include <dlops/runtime/cpu_target.hpp>

namespace command {
namespace {

DeviceInfo inspect(dlops::Device device) {
  DeviceInfo info{device};
  try {
    info.name = dlops::device_name(device);
  } catch (const dlops::Error& error) {
    info.error = error.what();
  }
  // A GPU that cannot be opened may still have a health, which may well say why.
  try {
    info.health = dlops::device_health(device);
  } catch (const dlops::Error& error) {
    info.health.notes.emplace_back(error.what());
  }
  return info;
}

std::string text_of(bool enabled) { return enabled ? "on" : "off"; }
std::string text_of(std::uint64_t count) { return std::to_string(count); }
std::string text_of(const dlops::RemappedRows& rows) {
  return fmt::format("{} for corrected errors, {} for uncorrected{}{}", rows.corrected,
                     rows.uncorrected, rows.pending ? "; one waits for a reset" : "",
                     rows.failed ? "; one has FAILED" : "");
}

template <class T>
void print_reading(std::string_view label, const std::optional<T>& value) {
  fmt::print("  {:<39}{}\n", label, value ? text_of(*value) : "not supported");
}

void print_device(const DeviceInfo& info) {
  fmt::print("\n{}: {}\n", dlops::to_string(info.device),
             info.error.empty() ? info.name : "error: " + info.error);
  const dlops::DeviceHealth& health = info.health;
  print_reading("ECC:", health.ecc_enabled);
  print_reading("ECC after a reboot:", health.ecc_enabled_after_reboot);
  print_reading("corrected errors since driver load:", health.since_driver_load.corrected);
  print_reading("uncorrected errors since driver load:", health.since_driver_load.uncorrected);
  print_reading("corrected errors in its lifetime:", health.lifetime.corrected);
  print_reading("uncorrected errors in its lifetime:", health.lifetime.uncorrected);
  print_reading("remapped rows:", health.remapped_rows);
  for (const std::string& note : health.notes) fmt::print("  note: {}\n", note);
}

void print_kernel_row(std::string_view op, std::string_view name, std::string_view device,
                      std::string_view math, std::string_view guarantee) {
  fmt::print("{:<21} {:<29} {:<7} {:<7} {}\n", op, name, device, math, guarantee);
}

}  // namespace

std::vector<dlops::Device> all_devices() {
  std::vector devices{dlops::Device::cpu()};
  const int gpus = dlops::cuda_device_count();
  for (int index = 0; index < gpus; ++index) devices.push_back(dlops::Device::cuda(index));
  return devices;
}

std::string_view name_of(dlops::DeviceKind kind) {
  return kind == dlops::DeviceKind::cpu ? "cpu" : "cuda";
}

Info gather_info() {
  Info info{.version = dlops::version(),
            .numerics_version = dlops::numerics_version(),
            .libraries = dlops::library_versions(),
            .cpu_targets = dlops::cpu_targets(),
            .devices = {},
            .kernels = dlops::list_kernels()};
  for (const dlops::Device device : all_devices()) info.devices.push_back(inspect(device));
  return info;
}

void print_as_text(const Info& info) {
  fmt::print("dlops {}, numerics version {}\nCPU targets:", info.version, info.numerics_version);
  for (const std::string& target : info.cpu_targets) fmt::print(" {}", target);
  fmt::print("\nlibraries:\n");
  for (const auto& [name, version] : info.libraries) fmt::print("  {} {}\n", name, version);
  for (const DeviceInfo& device : info.devices) print_device(device);
  fmt::print("\n");
  print_kernel_row("op", "kernel", "device", "math", "guarantee");
  for (const auto& [op, name, device, guarantee, math] : info.kernels)
    print_kernel_row(op, name, name_of(device), dlops::to_string(math),
                     dlops::to_string(guarantee));
}

}  // namespace command
