// A block stays on its multiprocessor and takes units of work in turn. One thread has the copy
// engine fill a ring of stages, and runs ahead into the next unit. Each other warpgroup multiplies
// 64 rows of the tile. A group of terms is one chain of wgmma steps from +0, whatever the tile, and
// the groups are added in order.

#include <array>

#include "cuda/product/hopper/warp_store.cuh"

namespace dlops::cuda::hopper {

namespace {

/// Tiles are taken down bands of this many rows, so that those in progress share operands.
constexpr unsigned band_rows = 2048;

template <int Rows, int Columns>
struct Unit {
  Item item;
  int top, left;
  int group, first_step, end_step;

  __device__ __forceinline__ Unit(const TileLaunch& launch, unsigned index) {
    group = static_cast<int>(index / launch.tiles);
    first_step = group * group_stages;
    end_step =
        launch.group_stride == 0 ? launch.steps : min(launch.steps, first_step + group_stages);
    const unsigned item_tiles = launch.row_tiles * launch.column_tiles;
    const unsigned in_batch = index % launch.tiles / item_tiles;
    item = {static_cast<int>(in_batch % launch.inner_batch),
            static_cast<int>(in_batch / launch.inner_batch)};
    constexpr unsigned band = band_rows / Rows;
    const unsigned tile = index % item_tiles;
    const unsigned band_top = tile / launch.column_tiles / band * band;
    const unsigned in_band = tile - (band_top * launch.column_tiles);
    const unsigned height = min(band, launch.row_tiles - band_top);
    top = static_cast<int>((band_top + (in_band % height)) * Rows);
    left = static_cast<int>(in_band / height * Columns);
  }
};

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

template <int Rows>
__device__ __forceinline__ void load_operand(unsigned to, const MappedMatrix& matrix, int top,
                                             int term, Item item, Barrier arrival) {
  if (matrix.terms_adjacent) return load_box(to, matrix, term, top, item, arrival);
#pragma unroll
  for (int square = 0; square < Rows / box_width; ++square)
    load_box(to + (square * square_bytes), matrix, top + (square * box_width), term, item, arrival);
}

template <int Rows, int Columns>
__device__ __forceinline__ void fill_stages(const TileLaunch& launch, Ring ring) {
  for (unsigned index = blockIdx.x; index < launch.units; index += gridDim.x) {
    const Unit<Rows, Columns> unit(launch, index);
    if (index == blockIdx.x) await_inputs();
    for (int step = unit.first_step; step < unit.end_step; ++step, ring.advance()) {
      ring.emptied().wait(ring.lap ^ 1);
      ring.filled().arrive_expecting(launch.stage_bytes);
      const int term = step * stage_terms;
      load_operand<Rows>(ring.address(), launch.a, unit.top, term, unit.item, ring.filled());
      load_operand<Columns>(ring.address() + (Rows * box_row_bytes), launch.b, unit.left, term,
                            unit.item, ring.filled());
    }
  }
}

/// A stage is given back when the next one's products have been started.
template <int Rows, int Columns, bool IsF16, bool ATermsAdjacent, bool BTermsAdjacent>
__device__ __forceinline__ void multiply_chain(Sums<Columns>& sums, Ring& ring, int steps,
                                               int warpgroup) {
  using A = StagedOperand<ATermsAdjacent>;
  using B = StagedOperand<BTermsAdjacent>;
  const bool speaks_for_warp = thread_index() % warp_threads == 0;
  Barrier previous{};
#pragma unroll
  for (float& sum : sums) sum = 0;
  pin(sums);
#pragma unroll 1
  for (int step = 0; step < steps; ++step, ring.advance()) {
    const std::uint64_t a = A::describe(ring.address() + (warpgroup * square_bytes));
    const std::uint64_t b = B::describe(ring.address() + (Rows * box_row_bytes));
    ring.filled().wait(ring.lap);
    begin_products();
#pragma unroll
    for (int i = 0; i < stage_terms / 16; ++i) {
      multiply_async<Columns, IsF16, ATermsAdjacent, BTermsAdjacent>(
          sums, a + (i * A::step_bytes / 16), b + (i * B::step_bytes / 16));
    }
    commit_products();
    await_products<1>();
    if (step > 0 && speaks_for_warp) previous.arrive();
    previous = ring.emptied();
  }
  await_products<0>();
  pin(sums);
  if (speaks_for_warp) previous.arrive();
}

template <class Action>
__device__ __forceinline__ void with_constant(bool value, const Action& action) {
  if (value) {
    action(std::true_type{});
  } else {
    action(std::false_type{});
  }
}

/// The sum of a tile's earlier groups, of which each thread reads only what it wrote.
template <int Rows, int Columns>
struct RunningSum {
  static constexpr int threads = Tile{Rows, Columns}.multipliers() * warpgroup_threads;
  float* own;

  __device__ __forceinline__ explicit RunningSum(float* all)
      : own(all + (std::int64_t{blockIdx.x} * Rows * Columns) + (4 * thread_index())) {}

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

template <int Rows, int Columns>
__device__ __forceinline__ void multiply_units(const TileLaunch& launch, Ring ring,
                                               std::byte* outboxes, int warp) {
  WarpStore<Columns> results(launch, outboxes + (warp * outbox_bytes));
  for (unsigned index = blockIdx.x; index < launch.units; index += gridDim.x) {
    const Unit<Rows, Columns> unit(launch, index);
    if (index == blockIdx.x) await_inputs();
    results.begin(unit.item, unit.top + (warp * warp_rows), unit.left);
    Sums<Columns> sums;
    for (int step = unit.first_step;; step += group_stages) {
      const int steps = min(group_stages, unit.end_step - step);
      with_constant(launch.is_f16, [&](auto is_f16) {
        with_constant(launch.a.terms_adjacent, [&](auto a_adjacent) {
          with_constant(launch.b.terms_adjacent, [&](auto b_adjacent) {
            multiply_chain<Rows, Columns, is_f16.value, a_adjacent.value, b_adjacent.value>(
                sums, ring, steps, warp / 4);
          });
        });
      });
      const RunningSum<Rows, Columns> running(launch.running);
      if (step > unit.first_step) running.add_to(sums);
      if (step + steps == unit.end_step) break;
      running.keep(sums);
    }
    results.finish(sums, unit.group * launch.group_stride);
  }
  results.drain();
}

template <int Rows, int Columns>
__global__ void __launch_bounds__(Tile{Rows, Columns}.threads(), 1)
    wgmma_kernel(const __grid_constant__ TileLaunch launch) {
  // The swizzle repeats every 1,024 bytes.
  extern __shared__ __align__(1024) std::byte shared[];
  constexpr Tile tile{Rows, Columns};
  constexpr int multiplying_warps = Rows / warp_rows;
  std::byte* const outboxes = shared + (launch.stages * tile.stage_bytes());
  const Ring ring{shared_address(shared), shared_address(outboxes) + tile.outboxes_bytes(),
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
    if (launch.store == Store::boxes) prefetch_map(launch.c);
  }
  __syncthreads();
  admit_next_kernel();

  // The shuffle shows the compiler that the whole warp has one value.
  const int warp = __shfl_sync(whole_warp, thread_index() / warp_threads, 0);
  constexpr bool moves_registers = tile.multipliers() > 1;
  if (warp >= multiplying_warps) {
    if constexpr (moves_registers) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (fills) fill_stages<Rows, Columns>(launch, ring);
  } else {
    if constexpr (moves_registers) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    multiply_units<Rows, Columns>(launch, ring, outboxes, warp);
  }
}

template <int Rows, int Columns>
TileKernel kernel_of() {
  return {{Rows, Columns}, reinterpret_cast<const void*>(wgmma_kernel<Rows, Columns>)};
}

}  // namespace

std::span<const TileKernel> tile_kernels() {
  static const std::array kernels{kernel_of<128, 256>(), kernel_of<128, 128>(),
                                  kernel_of<64, 128>(), kernel_of<64, 64>()};
  return kernels;
}

}  // namespace dlops::cuda::hopper
