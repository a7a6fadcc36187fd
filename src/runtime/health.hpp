#pragma once

#include "dlops/core/device.hpp"

namespace dlops::core {

/// For a GPU's first use. It loads NVML only if CUDA says that ECC is not on.
void warn_if_ecc_is_off(Device device);

}  // namespace dlops::core
