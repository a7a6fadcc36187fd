#include "cuda/device.cuh"
#include "cuda/runtime/stream.hpp"

namespace dlops::cuda {

namespace {

__device__ __forceinline__ std::int64_t nanoseconds_now() {
  std::int64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void delay_kernel(std::int64_t nanoseconds) {
  await_inputs();
  for (const std::int64_t start = nanoseconds_now(); nanoseconds_now() - start < nanoseconds;) {
  }
}

}  // namespace

void CudaStream::delay(std::chrono::nanoseconds time) { launch(delay_kernel, 1, 1, time.count()); }

}  // namespace dlops::cuda
