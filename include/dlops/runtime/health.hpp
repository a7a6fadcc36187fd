#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dlops/core/device.hpp"

namespace dlops::inline v1 {

/// Errors in a GPU's memory that ECC has found.
struct ErrorCounts {
  std::optional<std::uint64_t> corrected{};
  std::optional<std::uint64_t> uncorrected{};
};

/// Rows of memory that the GPU has replaced by spare ones.
struct RemappedRows {
  std::uint32_t corrected = 0;    ///< for errors that were corrected
  std::uint32_t uncorrected = 0;  ///< for those that were not
  bool pending = false;           ///< one takes effect at the GPU's next reset
  bool failed = false;            ///< one could not be replaced
};

/// What NVML says of a GPU's memory. An absent value is not supported or could not be read, which
/// is not the same as zero.
struct DeviceHealth {
  std::optional<bool> ecc_enabled{};
  std::optional<bool> ecc_enabled_after_reboot{};
  ErrorCounts since_driver_load{};
  ErrorCounts lifetime{};
  std::optional<RemappedRows> remapped_rows{};
  /// Why values are absent, a sentence each.
  std::vector<std::string> notes{};
};

/// Only reads. A CPU has no values. If a GPU's ECC is switched off, that is logged once as a
/// warning, by this or by the GPU's first use.
DLOPS_API DeviceHealth device_health(Device device = best_device());

}  // namespace dlops::inline v1
