// An f32 product from six in bf16. Each operand is the sum of three planes, of which the three
// products of the smaller ones are too small to matter. The tensor cores truncate their sums, which
// would add up over a long chain, so the product of the large planes is taken out after every step
// and added in f32. The other five are 256 times smaller, and are taken out after every group.

#include "cuda/product/hopper/pipeline.cuh"

namespace dlops::cuda::tensor {

namespace {

constexpr int split_rows = split_tile.rows;
constexpr int split_columns = split_tile.columns;
using SplitSums = Sums<split_columns>;

__device__ __forceinline__ void take_out(SplitSums& sums, SplitSums& total) {
  pin(sums);
#pragma unroll
  for (int i = 0; i < split_columns / 2; ++i) total[i] += sums[i];
  pin(total);
}

/// The ring has a whole number of steps.
template <bool ATermsAdjacent, bool BTermsAdjacent>
__device__ __forceinline__ void add_group(SplitSums& total, Ring& ring, int steps, int warpgroup) {
  constexpr int stage_bytes = Tile{split_rows, split_columns}.stage_bytes();
  const bool speaks_for_warp = thread_index() % warp_threads == 0;
  SplitSums large;
  SplitSums small = {};
  pin(small);
  Ring previous = ring;
  const auto give_back = [&] {
#pragma unroll
    for (int plane = 0; plane < split_planes; ++plane, previous.advance()) {
      if (speaks_for_warp) previous.emptied().arrive();
    }
  };
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const unsigned a = ring.address() + (warpgroup * square_bytes);
    const unsigned b = ring.address() + (split_rows * box_row_bytes);
    const auto await_plane = [&] {
      ring.filled().wait(ring.lap);
      ring.advance();
      begin_products();
    };
    const auto add_small = [&](int a_plane, int b_plane) {
      multiply_stage<split_columns, false, ATermsAdjacent, BTermsAdjacent>(
          small, a + (a_plane * stage_bytes), b + (b_plane * stage_bytes));
    };
    await_plane();
    multiply_stage<split_columns, false, ATermsAdjacent, BTermsAdjacent, false>(large, a, b);
    commit_products();
    await_products<1>();
    if (step > 0) give_back();
    await_plane();
    add_small(0, 1);
    add_small(1, 0);
    add_small(1, 1);
    commit_products();
    await_products<1>();
    take_out(large, total);
    await_plane();
    add_small(0, 2);
    add_small(2, 0);
    commit_products();
  }
  await_products<0>();
  give_back();
  take_out(small, total);
}

/// True in the warp that is the last of its tile's parts to arrive, which adds them in their order.
__device__ __forceinline__ bool gather_parts(const TileLaunch& launch, SplitSums& total, int warp) {
  using Kept = KeptSums<split_rows, split_columns>;
  Kept(launch.kept, blockIdx.x).keep(total);
  __threadfence();
  __syncwarp();
  const unsigned tile = blockIdx.x / launch.parts;
  unsigned earlier = 0;
  if (thread_index() % warp_threads == 0)
    earlier = atomicAdd(&launch.arrivals[(tile * split_warps) + warp], 1);
  if (__shfl_sync(whole_warp, earlier, 0) + 1 < launch.parts) return false;
  __threadfence();
#pragma unroll
  for (float& sum : total) sum = 0;
#pragma unroll 2
  for (unsigned part = 0; part < launch.parts; ++part)
    Kept(launch.kept, (tile * launch.parts) + part).add_to(total);
  return true;
}

__global__ void __launch_bounds__(split_tile.threads(), 1)
    split_product_kernel(const __grid_constant__ TileLaunch launch) {
  const auto multiply = [&](Ring ring, WarpStore<split_columns>& results, int warp) {
    if (!awaits_work<split_planes>(launch)) return;
    for (unsigned index = blockIdx.x; index < launch.units; index += gridDim.x) {
      const auto unit = unit_at<split_rows, split_columns, split_planes>(launch, index);
      SplitSums total = {};
      for (int step = unit.first_step; step < unit.end_step; step += group_steps) {
        with_constant(launch.a.terms_adjacent, [&](auto a_adjacent) {
          with_constant(launch.b.terms_adjacent, [&](auto b_adjacent) {
            add_group<a_adjacent.value, b_adjacent.value>(
                total, ring, min(group_steps, unit.end_step - step), warp / 4);
          });
        });
      }
      if (index >= launch.whole_tiles && !gather_parts(launch, total, warp)) return;
      results.begin(unit.item, unit.top + (warp * warp_rows), unit.left);
      results.finish(total, 0, [](auto /*is_f16*/) {});
    }
  };
  run_pipeline<split_rows, split_columns, split_planes>(launch, multiply);
}

}  // namespace

const void* split_kernel() { return reinterpret_cast<const void*>(split_product_kernel); }

}  // namespace dlops::cuda::tensor
