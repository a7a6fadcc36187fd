#pragma once

#include <cuda.h>
#include <string_view>

namespace dlops::cuda {

/// The driver's functions for what every op does, because the runtime's wrappers cost more than
/// all the rest of a call. They are looked up, so that the library loads without a driver.
struct Driver {
  decltype(&cuDevicePrimaryCtxRetain) retain_primary_context;
  decltype(&cuCtxGetCurrent) get_current_context;
  decltype(&cuCtxSetCurrent) set_current_context;
  decltype(&cuStreamIsCapturing) is_capturing;
  decltype(&cuLaunchKernelEx) launch_kernel;
  // The runtime has nothing like these.
  decltype(&cuMemGetAddressRange) get_address_range;
  decltype(&cuPointerGetAttributes) get_pointer_attributes;
  decltype(&cuTensorMapEncodeTiled) encode_tensor_map;
};

const Driver& driver();

[[noreturn]] void throw_failure(CUresult status, std::string_view action);

inline void check(CUresult status, std::string_view action) {
  if (status != CUDA_SUCCESS) throw_failure(status, action);
}

}  // namespace dlops::cuda
