#pragma once

// Hopper's barriers in shared memory, which count bytes as well as threads.

#include "cuda/async_copy.cuh"

namespace dlops::cuda {

struct Barrier {
  SharedAddress address;

  __device__ __forceinline__ void set_up(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  __device__ __forceinline__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  __device__ __forceinline__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
#define DLOPS_WAIT(scope)                     \
  asm volatile(                               \
      "{\n.reg .pred ended;\n"                \
      "again: mbarrier.try_wait.parity" scope \
      ".shared::cta.b64 ended, [%0], %1;\n"   \
      "@!ended bra again;\n}" ::"r"(address), \
      "r"(parity)                             \
      : "memory")
  /// Until the phase of this parity has ended.
  __device__ __forceinline__ void wait(unsigned parity) const { DLOPS_WAIT(""); }
  /// The same, and then this thread sees what the cluster's other blocks have sent.
  __device__ __forceinline__ void wait_for_cluster(unsigned parity) const {
    DLOPS_WAIT(".acquire.cluster");
  }
};

}  // namespace dlops::cuda
