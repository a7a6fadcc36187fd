#pragma once

// Hopper's tensor copies, and the barriers that they complete on. Shared memory is named by its
// 32-bit addresses.

#include "cuda/async_copy.cuh"
#include "cuda/product/hopper/tile_launch.hpp"
#include "cuda/product/tensor/unit.cuh"

namespace dlops::cuda::tensor {

struct Barrier {
  unsigned address;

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
  /// Until the phase of this parity has ended.
  __device__ __forceinline__ void wait(unsigned parity) const {
    asm volatile(
        "{\n.reg .pred ended;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
        "@!ended bra again;\n}" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

/// Lets the copy engine see what this thread has written to shared memory.
__device__ __forceinline__ void publish_to_copy_engine() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void prefetch_map(const MappedMatrix& matrix) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&matrix.map) : "memory");
}

__device__ __forceinline__ Item item_in(const MappedMatrix& matrix, Item item, int plane) {
  return {item.inner * matrix.inner_step, (item.outer * matrix.outer_step) + plane};
}

/// What lies outside the matrix arrives as zeros.
__device__ __forceinline__ void load_box(unsigned to, const MappedMatrix& matrix, int along,
                                         int across, Item item, Barrier arrival) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to),
      "l"(&matrix.map), "r"(along), "r"(across), "r"(item.inner), "r"(item.outer),
      "r"(arrival.address)
      : "memory");
}

/// What lies outside the matrix is dropped.
__device__ __forceinline__ void store_box(unsigned from, const MappedMatrix& matrix, int along,
                                          int across, Item item) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1, %2, %3, %4}], [%5];\n"
      "cp.async.bulk.commit_group;" ::"l"(&matrix.map),
      "r"(along), "r"(across), "r"(item.inner), "r"(item.outer), "r"(from)
      : "memory");
}

/// Until all but this thread's last `Pending` stores have read their shared memory.
template <int Pending>
__device__ __forceinline__ void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

}  // namespace dlops::cuda::tensor
