#pragma once

#include "cuda/device.cuh"

namespace dlops::cuda {

/// A place in shared memory, in bytes. Generic pointers would cost a conversion at every use.
using SharedAddress = unsigned;

inline constexpr int float_bytes = sizeof(float);

__device__ __forceinline__ SharedAddress address_of(const void* shared) {
  return static_cast<SharedAddress>(__cvta_generic_to_shared(shared));
}

__device__ __forceinline__ float* floats_at(SharedAddress address) {
  return static_cast<float*>(__cvta_shared_to_generic(address));
}

/// Copies `Width` floats to shared memory, or zeros unless they `exist`; from Ampere on, without
/// waiting for them. It does not branch, so an unrolled loop stays one piece for the compiler.
template <int Width>
__device__ __forceinline__ void start_copy(SharedAddress to, const void* from, bool exist) {
#if __CUDA_ARCH__ >= 800
  if constexpr (Width == 4) {
    asm volatile(
        "{ .reg .pred absent; setp.eq.b32 absent, %2, 0;"
        "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, absent; }" ::"r"(to),
        "l"(from), "r"(static_cast<int>(exist)));
  } else {
    asm volatile(
        "{ .reg .pred absent; setp.eq.b32 absent, %2, 0;"
        "cp.async.ca.shared.global.L2::128B [%0], [%1], 4, absent; }" ::"r"(to),
        "l"(from), "r"(static_cast<int>(exist)));
  }
#else
  store(floats_at(to), exist ? load<Width>(static_cast<const float*>(from)) : Floats<Width>{});
#endif
}

/// Fills 16 bytes, with zeros past the first `bytes`. From Ampere on. Pieces that threads or blocks
/// share are best `Cached` in the multiprocessor.
template <bool Cached = false>
__device__ __forceinline__ void start_partial_copy([[maybe_unused]] SharedAddress to,
                                                   [[maybe_unused]] const void* from,
                                                   [[maybe_unused]] int bytes) {
#if __CUDA_ARCH__ >= 800
  if constexpr (Cached) {
    asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "r"(bytes));
  } else {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "r"(bytes));
  }
#endif
}

__device__ __forceinline__ void close_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

/// Waits for all but the latest `Pending` groups of this thread.
template <int Pending>
__device__ __forceinline__ void await_own_copy_groups() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

/// The same for every thread of the block.
template <int Pending>
__device__ __forceinline__ void await_copy_groups() {
  await_own_copy_groups<Pending>();
  __syncthreads();
}

}  // namespace dlops::cuda
