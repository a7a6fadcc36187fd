#pragma once

// A block stays on its multiprocessor and takes units of work in turn. One thread has the copy
// engine fill a ring of stages, and runs ahead into the next unit. Each other warpgroup multiplies
// 64 rows of the tile.

#include "cuda/product/hopper/wgmma.cuh"
#include "cuda/product/tensor/warp_store.cuh"

namespace dlops::cuda::tensor {

/// One role's place in the ring.
struct Ring {
  unsigned first_stage, barriers;
  int stage_bytes, stages;
  int stage = 0;
  unsigned lap = 0;

  [[nodiscard]] __device__ unsigned address() const { return first_stage + (stage * stage_bytes); }
  [[nodiscard]] __device__ Barrier filled() const { return {barriers + (16 * stage)}; }
  [[nodiscard]] __device__ Barrier emptied() const { return {barriers + (16 * stage) + 8}; }

  __device__ void advance() {
    if (++stage < stages) return;
    stage = 0;
    lap ^= 1;
  }
};

/// A block's sums in global memory, in the order of its threads.
template <int Rows, int Columns>
struct KeptSums {
  static constexpr int threads = Tile{Rows, Columns}.multipliers() * warpgroup_threads;
  float* own;

  __device__ __forceinline__ KeptSums(float* all, unsigned block)
      : own(all + (std::int64_t{block} * Rows * Columns) + (4 * thread_index())) {}

  __device__ __forceinline__ void add_to(Sums<Columns>& sums) const {
#pragma unroll
    for (int i = 0; i < Columns / 2; i += 4) {
      const Floats<4> earlier = load<4>(own + (i * threads));
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[i + j] += earlier.at[j];
    }
  }

  __device__ __forceinline__ void keep(const Sums<Columns>& sums) const {
#pragma unroll
    for (int i = 0; i < Columns / 2; i += 4)
      store(own + (i * threads), Floats<4>{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
  }
};

/// With several planes, the last units are parts of a tile's steps.
template <int Rows, int Columns, int Planes>
__device__ __forceinline__ Unit<Rows, Columns> unit_at(const TileLaunch& launch, unsigned index) {
  if (Planes == 1 || index < launch.whole_tiles) return {launch, index};
  const unsigned share = index - launch.whole_tiles;
  Unit<Rows, Columns> unit(launch, launch.whole_tiles + (share / launch.parts));
  const unsigned part = share % launch.parts;
  unit.first_step = static_cast<int>(launch.steps * part / launch.parts);
  unit.end_step = static_cast<int>(launch.steps * (part + 1) / launch.parts);
  return unit;
}

template <int Rows>
__device__ __forceinline__ void load_operand(unsigned to, const MappedMatrix& matrix, int top,
                                             int term, Item item, Barrier arrival) {
  if (matrix.terms_adjacent) return load_box(to, matrix, term, top, item, arrival);
#pragma unroll
  for (int square = 0; square < Rows / box_width; ++square)
    load_box(to + (square * square_bytes), matrix, top + (square * box_width), term, item, arrival);
}

/// False if a product of split operands has been left to another kernel.
template <int Planes>
__device__ __forceinline__ bool awaits_work(const TileLaunch& launch) {
  await_inputs();
  return Planes == 1 || *launch.is_unfit == 0;
}

/// A step takes a stage for each of the operands' `Planes`.
template <int Rows, int Columns, int Planes>
__device__ __forceinline__ void fill_stages(const TileLaunch& launch, Ring ring) {
  for (unsigned index = blockIdx.x; index < launch.units; index += gridDim.x) {
    const auto unit = unit_at<Rows, Columns, Planes>(launch, index);
    if (index == blockIdx.x && !awaits_work<Planes>(launch)) return;
    for (int step = unit.first_step; step < unit.end_step; ++step) {
#pragma unroll
      for (int plane = 0; plane < Planes; ++plane, ring.advance()) {
        ring.emptied().wait(ring.lap ^ 1);
        ring.filled().arrive_expecting(launch.stage_bytes);
        const int term = step * step_terms;
        load_operand<Rows>(ring.address(), launch.a, unit.top, term,
                           item_in(launch.a, unit.item, plane), ring.filled());
        load_operand<Columns>(ring.address() + (Rows * box_row_bytes), launch.b, unit.left, term,
                              item_in(launch.b, unit.item, plane), ring.filled());
      }
    }
  }
}

/// The body of a kernel. Its multiplying warps call `multiply(ring, results, warp)`.
template <int Rows, int Columns, int Planes, class Multiply>
__device__ __forceinline__ void run_pipeline(const TileLaunch& launch, const Multiply& multiply) {
  // The swizzle repeats every 1,024 bytes.
  extern __shared__ __align__(1024) std::byte shared[];
  constexpr Tile tile{Rows, Columns};
  constexpr int multiplying_warps = Rows / warp_rows;
  std::byte* const outboxes = shared + (launch.stages * tile.stage_bytes());
  const Ring ring{address_of(shared), address_of(outboxes) + tile.outboxes_bytes(),
                  tile.stage_bytes(), launch.stages};
  if (thread_index() < launch.stages) {
    Ring own = ring;
    own.stage = thread_index();
    own.filled().set_up(1);
    own.emptied().set_up(multiplying_warps);
    publish_to_copy_engine();
  }
  const bool fills = thread_index() == multiplying_warps * warp_threads;
  if (fills) {
    prefetch_map(launch.a);
    prefetch_map(launch.b);
    if (launch.store == Store::narrow) prefetch_map(launch.c);
  }
  __syncthreads();
  admit_next_kernel();

  // The shuffle shows the compiler that the whole warp has one value.
  const int warp = __shfl_sync(whole_warp, thread_index() / warp_threads, 0);
  constexpr bool moves_registers = tile.multipliers() > 1;
  if (warp >= multiplying_warps) {
    if constexpr (moves_registers) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (fills) fill_stages<Rows, Columns, Planes>(launch, ring);
  } else {
    if constexpr (moves_registers) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    WarpStore<Columns> results(launch, outboxes + (warp * outbox_bytes));
    multiply(ring, results, warp);
    await_stores<0>();  // they read the outbox, which ends with the block
  }
}

}  // namespace dlops::cuda::tensor
