#pragma once

#include <vector>

#include "cuda/product/tile_multiplier.cuh"
#include "cuda/product/tile_store.cuh"

namespace dlops::cuda {

/// Passes a tile's unfinished sums from one sharing block to the next, through global memory.
template <class Shape>
struct Handover {
  static constexpr int quads = Shape::rows * Shape::columns / 4;

  static __device__ float4& in_shared(float* sums, int quad) {
    constexpr int across = Shape::columns / 4;
    return *reinterpret_cast<float4*>(sums + (quad / across * Shape::sums_pitch) +
                                      (quad % across * 4));
  }

  static __device__ void give(const TileLaunch& launch, unsigned giver, float* sums) {
    float4* const slot = reinterpret_cast<float4*>(launch.handover) + (giver * quads);
#pragma unroll 4
    for (int quad = thread_index(); quad < quads; quad += Shape::threads)
      __stcg(slot + quad, in_shared(sums, quad));
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) atomicExch(launch.handover_flags + giver, 1);
  }

  static __device__ void take(const TileLaunch& launch, unsigned giver, float* sums) {
    if (threadIdx.x == 0) {
      while (atomicExch(launch.handover_flags + giver, 0) == 0) {
      }
      __threadfence();
    }
    __syncthreads();
    const float4* const slot = reinterpret_cast<const float4*>(launch.handover) + (giver * quads);
#pragma unroll 8
    for (int quad = thread_index(); quad < quads; quad += Shape::threads)
      in_shared(sums, quad) = __ldcg(slot + quad);
  }
};

template <class Shape>
__global__ void __launch_bounds__(Shape::threads, Shape::min_blocks)
    tile_kernel(const __grid_constant__ TileLaunch launch) {
  extern __shared__ __align__(128) float4 shared[];
  auto* const stages = reinterpret_cast<float*>(shared);
  float* const sums = stages + (Shape::stages * Shape::stage_floats);
  const numerics::Product& product = launch.product;
  if (launch.only_if != nullptr) {
    await_inputs();
    if (*launch.only_if == 0) return;
  }
  TileMultiplier<Shape> multiplier(stages, sums);
  Schedule schedule(launch);
  do {
    const Segment segment = schedule.next();
    const TilePlace place = place_of<Shape::rows, Shape::columns>(launch, segment.tile);
    const std::int64_t first_term =
        std::int64_t{(segment.part * launch.part_chains) + segment.first_chain} *
        numerics::chain_terms;
    const std::int64_t wanted =
        std::int64_t{segment.end_chain - segment.first_chain} * numerics::chain_terms;
    const auto terms =
        static_cast<int>(first_term + wanted < product.k ? wanted : product.k - first_term);
    const auto corner = [&](const numerics::Matrix<const float>& operand, const TileAxis& axis) {
      numerics::Matrix<const float> item = operand.item(place.outer, place.inner);
      item.data = &item(axis.origin, first_term);
      return item;
    };
    const TileLoader<typename Shape::A> a(corner(product.a, place.rows), place.rows.end);
    const TileLoader<typename Shape::B> b(corner(product.b, place.columns), place.columns.end);

    await_inputs(a.next(), b.next());
    admit_next_kernel();
    prefetch_bias(product.out.bias, place);
    if (segment.first_chain > 0) Handover<Shape>::take(launch, schedule.sharer() - 1, sums);
    multiplier.run(a, b, terms, segment.first_chain == 0);
    if (segment.ends_unit) {
      TileStore<Shape>(launch, place, segment.part, sums).run();
    } else {
      Handover<Shape>::give(launch, schedule.sharer(), sums);
    }
    if (!schedule.done()) __syncthreads();
  } while (!schedule.done());
}

/// Compiles a kernel for each pair of fetches.
template <TileSizes Sizes, Pipeline Flow, Fetches... How>
void add(std::vector<TileKernel>& kernels) {
  (kernels.push_back(
       {.rows = Sizes.rows,
        .columns = Sizes.columns,
        .depth = Flow.depth,
        .threads = TileShape<Sizes, Flow, How>::threads,
        .shared_bytes = TileShape<Sizes, Flow, How>::shared_floats * float_bytes,
        .fetches = How,
        .function = reinterpret_cast<const void*>(tile_kernel<TileShape<Sizes, Flow, How>>)}),
   ...);
}

}  // namespace dlops::cuda
