// A group of terms is one chain of wgmma steps from +0, whatever the tile, and the groups are added
// in order.

#include <array>

#include "cuda/product/hopper/box_store.cuh"
#include "cuda/product/hopper/pipeline.cuh"

namespace dlops::cuda::tensor {

namespace {

/// A stage is given back when the next one's products have been started.
template <int Rows, int Columns, bool IsF16, bool ATermsAdjacent, bool BTermsAdjacent>
__device__ __forceinline__ void multiply_chain(Sums<Columns>& sums, Ring& ring, int steps,
                                               int warpgroup) {
  const bool speaks_for_warp = thread_index() % warp_threads == 0;
  Barrier previous{};
#pragma unroll
  for (float& sum : sums) sum = 0;
  pin(sums);
#pragma unroll 1
  for (int step = 0; step < steps; ++step, ring.advance()) {
    ring.filled().wait(ring.lap);
    begin_products();
    multiply_stage<Columns, IsF16, ATermsAdjacent, BTermsAdjacent>(
        sums, ring.address() + (warpgroup * square_bytes), ring.address() + (Rows * box_row_bytes));
    commit_products();
    await_products<1>();
    if (step > 0 && speaks_for_warp) previous.arrive();
    previous = ring.emptied();
  }
  await_products<0>();
  pin(sums);
  if (speaks_for_warp) previous.arrive();
}

template <int Rows, int Columns>
__device__ __forceinline__ void multiply_units(const TileLaunch& launch, Ring ring,
                                               WarpStore<Columns>& results, int warp) {
  BoxStore boxes;
  for (unsigned index = blockIdx.x; index < launch.units; index += gridDim.x) {
    const Unit<Rows, Columns> unit(launch, index);
    if (index == blockIdx.x) await_inputs();
    results.begin(unit.item, unit.top + (warp * warp_rows), unit.left);
    Sums<Columns> sums;
    for (int step = unit.first_step;; step += group_steps) {
      const int steps = min(group_steps, unit.end_step - step);
      with_constant(launch.is_f16, [&](auto is_f16) {
        with_constant(launch.a.terms_adjacent, [&](auto a_adjacent) {
          with_constant(launch.b.terms_adjacent, [&](auto b_adjacent) {
            multiply_chain<Rows, Columns, is_f16.value, a_adjacent.value, b_adjacent.value>(
                sums, ring, steps, warp / 4);
          });
        });
      });
      const KeptSums<Rows, Columns> running(launch.kept, blockIdx.x);
      if (step > unit.first_step) running.add_to(sums);
      if (step + steps == unit.end_step) break;
      running.keep(sums);
    }
    results.finish(sums, unit.group * launch.group_stride,
                   [&](auto is_f16) { boxes.store<is_f16.value>(launch, results, sums); });
  }
}

template <int Rows, int Columns>
__global__ void __launch_bounds__(Tile{Rows, Columns}.threads(), 1)
    wgmma_kernel(const __grid_constant__ TileLaunch launch) {
  run_pipeline<Rows, Columns, 1>(launch, [&](Ring ring, WarpStore<Columns>& results, int warp) {
    multiply_units<Rows, Columns>(launch, ring, results, warp);
  });
}

template <int Rows, int Columns>
TileKernel kernel_of() {
  return {Instruction::wgmma,
          Rows,
          Columns,
          Tile{Rows, Columns}.threads(),
          0,
          reinterpret_cast<const void*>(wgmma_kernel<Rows, Columns>)};
}

}  // namespace

std::span<const TileKernel> wgmma_kernels() {
  static const std::array kernels{kernel_of<128, 256>(), kernel_of<128, 192>(),
                                  kernel_of<128, 128>(), kernel_of<64, 128>(), kernel_of<64, 64>()};
  return kernels;
}

}  // namespace dlops::cuda::tensor
