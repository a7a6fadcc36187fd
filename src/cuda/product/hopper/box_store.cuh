#pragma once

#include "cuda/product/hopper/copy_engine.cuh"
#include "cuda/product/tensor/warp_store.cuh"

namespace dlops::cuda::tensor {

/// Has the copy engine write a warp's 16-bit results. The halves of its outbox take turns.
class BoxStore {
 public:
  template <bool IsF16, int Columns>
  __device__ __forceinline__ void store(const TileLaunch& launch, const WarpStore<Columns>& place,
                                        const float* sums) {
    const int lane = thread_index() % warp_threads;
#pragma unroll
    for (int strip = 0; strip < Columns / box_width; ++strip) {
      const int left = place.left() + (strip * box_width);
      if (left >= launch.n) break;
      const unsigned box = address_of(place.outbox()) + half_;
      half_ ^= outbox_bytes / 2;
      await_stores<1>();
      __syncwarp();
#pragma unroll
      for (int sixteen = 0; sixteen < box_width / 16; ++sixteen) {
        const float* const own = sums + (strip * box_width / 2) + (8 * sixteen);
        const auto pair = [&](int i) { return narrow_pair<IsF16>(own[2 * i], own[(2 * i) + 1]); };
        const int piece = ((2 * sixteen) + (lane / 16)) ^ (lane % 8);
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         box + (lane % 16 * box_row_bytes) + (16 * piece)),
                     "r"(pair(0)), "r"(pair(1)), "r"(pair(2)), "r"(pair(3))
                     : "memory");
      }
      publish_to_copy_engine();
      __syncwarp();
      if (lane == 0) store_box(box, launch.c, left, place.top(), place.item());
    }
  }

 private:
  unsigned half_ = 0;
};

}  // namespace dlops::cuda::tensor
