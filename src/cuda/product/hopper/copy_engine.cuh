#pragma once

// Hopper's tensor copies, which complete on barriers. Shared memory is named by its
// 32-bit addresses.

#include "cuda/barrier.cuh"
#include "cuda/product/hopper/tile_launch.hpp"
#include "cuda/product/tensor/unit.cuh"

namespace dlops::cuda::tensor {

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
