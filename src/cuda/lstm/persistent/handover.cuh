#pragma once

// The barriers between a steward and the multipliers. One side signals, and the other waits.

#include "cuda/async_copy.cuh"
#include "cuda/lstm/persistent/plan.hpp"

namespace dlops::cuda::lstm::persistent {

/// From Ampere on it lies in shared memory, where those who wait do not wait for each other.
/// Turing has only named barriers, which racecheck does not follow.
class Handover {
 public:
  static __device__ Handover of_terms(const float* shared, int steward) {
    return {shared, steward};
  }
  static __device__ Handover of_sums(const float* shared, int steward) {
    return {shared, stewards + steward};
  }

  /// What all of a block's take at the start of its shared memory.
  static constexpr int all_floats = 2 * stewards * 2;

  /// The whole block calls it.
  static __device__ void set_up([[maybe_unused]] const float* shared) {
#if __CUDA_ARCH__ >= 800
    if (thread_index() < 2 * stewards) {
      asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(Handover(shared, thread_index()).id_),
                   "r"(thread_index() < stewards ? steward_lanes : multipliers)
                   : "memory");
    }
    __syncthreads();
#endif
  }

  /// Whole warps call these two.
  __device__ __forceinline__ void signal() const {
    __syncwarp();
#if __CUDA_ARCH__ >= 800
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(id_)
                 : "memory");
#else
    asm volatile("bar.arrive %0, %1;" ::"r"(id_), "n"(multipliers + steward_lanes) : "memory");
#endif
  }

  /// `parity` is that of the number of earlier handovers.
  __device__ __forceinline__ void await([[maybe_unused]] int parity) const {
#if __CUDA_ARCH__ >= 800
    for (int done = 0; done == 0;) {
      asm volatile(
          "{ .reg .pred done;"
#if __CUDA_ARCH__ >= 900
          "mbarrier.try_wait"
#else
          "mbarrier.test_wait"
#endif
          ".parity.shared.b64 done, [%1], %2; selp.b32 %0, 1, 0, done; }"
          : "=r"(done)
          : "r"(id_), "r"(parity)
          : "memory");
    }
#else
    __syncwarp();
    asm volatile("bar.sync %0, %1;" ::"r"(id_), "n"(multipliers + steward_lanes) : "memory");
#endif
  }

 private:
  __device__ Handover([[maybe_unused]] const float* shared, int index)
#if __CUDA_ARCH__ >= 800
      : id_(address_of(shared + (2 * index))){}
#else
      : id_(1 + index) {
  }
#endif

        unsigned id_;
};

}  // namespace dlops::cuda::lstm::persistent
