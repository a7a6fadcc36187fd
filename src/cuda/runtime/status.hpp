#pragma once

#include <cuda_runtime_api.h>
#include <string_view>

namespace dlops::cuda {

[[noreturn]] void throw_failure(cudaError_t status, std::string_view action);

/// `action` completes the sentence "CUDA failed to ...".
inline void check(cudaError_t status, std::string_view action) {
  if (status != cudaSuccess) throw_failure(status, action);
}

/// For destructors, which may run after CUDA has shut down or the context has failed.
inline void ignore(cudaError_t status) noexcept {
  if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
}

/// Of a query about work on the GPU.
inline bool is_done(cudaError_t status) {
  if (status != cudaErrorNotReady) check(status, "finish a stream's work");
  return status == cudaSuccess;
}

/// Lets this thread allocate and wait on side streams while any stream is being captured.
class RelaxedCapture {
 public:
  RelaxedCapture() noexcept { ignore(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  ~RelaxedCapture() { ignore(cudaThreadExchangeStreamCaptureMode(&mode_)); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace dlops::cuda
