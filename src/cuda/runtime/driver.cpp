#include "cuda/runtime/driver.hpp"

#include <fmt/core.h>

#include "cuda/runtime/status.hpp"
#include "dlops/core/error.hpp"

namespace dlops::cuda {

namespace {

template <class Function>
Function find(const char* name) {
  constexpr unsigned interface_version = 12000;
  void* function = nullptr;
  check(
      cudaGetDriverEntryPointByVersion(name, &function, interface_version, cudaEnableLegacyStream),
      "find the driver's functions");
  if (function == nullptr) throw DeviceError(fmt::format("the CUDA driver lacks {}", name));
  return reinterpret_cast<Function>(function);
}

}  // namespace

const Driver& driver() {
  static const Driver functions{
      find<decltype(&cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain"),
      find<decltype(&cuCtxGetCurrent)>("cuCtxGetCurrent"),
      find<decltype(&cuCtxSetCurrent)>("cuCtxSetCurrent"),
      find<decltype(&cuStreamIsCapturing)>("cuStreamIsCapturing"),
      find<decltype(&cuLaunchKernelEx)>("cuLaunchKernelEx"),
      find<decltype(&cuMemGetAddressRange)>("cuMemGetAddressRange"),
      find<decltype(&cuPointerGetAttributes)>("cuPointerGetAttributes"),
      find<decltype(&cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled")};
  return functions;
}

void throw_failure(CUresult status, std::string_view action) {
  // The runtime's codes are the driver's, where both have one.
  throw_failure(static_cast<cudaError_t>(status), action);
}

}  // namespace dlops::cuda
