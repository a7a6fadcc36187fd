// The tensor-core product from Ampere on, and on Hopper for skinny shapes. A block takes one unit.
// A group of terms is one chain of steps from +0, whatever the tile, and the groups are added in
// order.

#include <array>

#include "cuda/async_copy.cuh"
#include "cuda/product/tensor/warp_store.cuh"

namespace dlops::cuda::tensor {

namespace {

// Cards before Ampere compile none of the device code.
[[maybe_unused]] constexpr int piece_terms = 8;
constexpr int piece_bytes = 16;

struct MmaTile {
  int rows, columns;
  int warp_rows, warp_columns;
  int depth, stages;
  /// Warps that only load, so that a chain that has its multiprocessor to itself never waits for
  /// that. Without any, all warps load.
  int loading_warps;

  [[nodiscard]] constexpr int multipliers() const {
    return rows / warp_rows * (columns / warp_columns) * warp_threads;
  }
  [[nodiscard]] constexpr int threads() const {
    return multipliers() + (loading_warps * warp_threads);
  }
  /// A line is padded by a piece, which puts eight of them in different banks.
  [[nodiscard]] constexpr int operand_bytes(int size) const {
    return (2 * size * depth) + (piece_bytes * std::max(size, depth));
  }
  [[nodiscard]] constexpr int stage_bytes() const {
    return operand_bytes(rows) + operand_bytes(columns);
  }
};

template <MmaTile Tile>
constexpr int loaders = Tile.loading_warps > 0 ? Tile.loading_warps* warp_threads : Tile.threads();

/// The `Size` rows or columns of a tile, in one operand.
template <MmaTile Tile, int Size, bool TermsAdjacent>
class OperandTile {
 public:
  __device__ __forceinline__ OperandTile(const numerics::Matrix<const std::uint16_t>& lines,
                                         Item item, int first, int size)
      : lines_(lines.item(item.outer, item.inner)), first_(first), size_(size) {}

  /// What lies outside the matrix arrives as zeros.
  __device__ __forceinline__ void start_stage(SharedAddress to, int term, int end_term) const {
    constexpr int line_pieces = length / piece_terms;
    constexpr int lines_apart = loaders<Tile> / line_pieces;
    const int loader = thread_index() - (Tile.threads() - loaders<Tile>);
    const int line = loader / line_pieces + (TermsAdjacent ? first_ : term);
    const int along = (loader % line_pieces * piece_terms) + (TermsAdjacent ? term : first_);
    const int bytes = 2 * max(min((TermsAdjacent ? end_term : size_) - along, piece_terms), 0);
    const std::uint16_t* from = lines_.data + (line * lines_.row_stride) + along;
    to += (loader / line_pieces * pitch) + (loader % line_pieces * piece_bytes);
#pragma unroll
    for (int i = 0; i < Size * Tile.depth / length; i += lines_apart) {
      const int own_bytes = line + i < (TermsAdjacent ? size_ : end_term) ? bytes : 0;
      start_partial_copy(to + (i * pitch), own_bytes > 0 ? from : lines_.data, own_bytes);
      from += lines_apart * lines_.row_stride;
    }
  }

  /// Sixteen rows by 16 terms, as the `a` of `add_product`.
  static __device__ __forceinline__ uint4 fragment(SharedAddress stage, int row, int term) {
    const int lane = thread_index() % warp_threads;
    const int own = TermsAdjacent
                        ? (lane % 16 * pitch) + (lane / 16 * piece_bytes)
                        : (((lane / 16 * 8) + (lane % 8)) * pitch) + (lane / 8 % 2 * piece_bytes);
    return load_matrices<!TermsAdjacent>(
        stage + own + (TermsAdjacent ? (row * pitch) + (2 * term) : (term * pitch) + (2 * row)));
  }

 private:
  static constexpr int length = TermsAdjacent ? Tile.depth : Size;
  static constexpr int pitch = (2 * length) + piece_bytes;

  numerics::Matrix<const std::uint16_t> lines_;
  int first_, size_;
};

template <MmaTile Tile>
struct WarpTile {
  static constexpr int strips = Tile.warp_rows / warp_rows;

  template <bool IsF16, class A, class B>
  __device__ __forceinline__ void add_stage(SharedAddress stage) {
#pragma unroll
    for (int term = 0; term < Tile.depth; term += mma_terms) {
      uint4 rows[strips];
#pragma unroll
      for (int i = 0; i < strips; ++i) rows[i] = A::fragment(stage, top + (i * warp_rows), term);
#pragma unroll
      for (int column = 0; column < Tile.warp_columns; column += 2 * mma_columns) {
        const uint4 b = B::fragment(stage + Tile.operand_bytes(Tile.rows), left + column, term);
#pragma unroll
        for (int i = 0; i < strips; ++i) {
          add_product<IsF16>(&sums[i][column / 2], rows[i], {b.x, b.z});
          add_product<IsF16>(&sums[i][(column / 2) + 4], rows[i], {b.y, b.w});
        }
      }
    }
  }

  /// Calls `body(sum, index)`.
  template <class Body>
  __device__ __forceinline__ void for_each(const Body& body) {
#pragma unroll
    for (int i = 0; i < count; ++i) body(sums[i / (count / strips)][i % (count / strips)], i);
  }

  static constexpr int count = strips * Tile.warp_columns / 2;
  int top, left;
  Sums<Tile.warp_columns> sums[strips] = {};
};

/// One group.
template <MmaTile Tile, bool IsF16, class A, class B>
__device__ __forceinline__ void add_terms(WarpTile<Tile>& own, const A& a, const B& b,
                                          SharedAddress stages, int first, int end) {
  const auto start = [&](int stage, int term) {
    if (term < end && thread_index() >= Tile.threads() - loaders<Tile>) {
      const SharedAddress to = stages + (stage * Tile.stage_bytes());
      a.start_stage(to, term, end);
      b.start_stage(to + Tile.operand_bytes(Tile.rows), term, end);
    }
    close_copy_group();
  };
#pragma unroll 1
  for (int stage = 0; stage < Tile.stages - 1; ++stage) start(stage, first + (stage * Tile.depth));
  int vacant = Tile.stages - 1;
#pragma unroll 1
  for (int term = first; term < end; term += Tile.depth) {
    await_copy_groups<Tile.stages - 2>();
    start(vacant, term + ((Tile.stages - 1) * Tile.depth));
    vacant = vacant == Tile.stages - 1 ? 0 : vacant + 1;
    if (thread_index() < Tile.multipliers())
      own.template add_stage<IsF16, A, B>(stages + (vacant * Tile.stage_bytes()));
  }
  __syncthreads();
}

template <MmaTile Tile>
__device__ __forceinline__ void multiply_unit(const MmaLaunch& launch, float* shared) {
  constexpr int rows = Tile.rows;
  constexpr int columns = Tile.columns;
  const Unit<rows, columns> unit(launch, blockIdx.x);
  const int warp = thread_index() / warp_threads;
  constexpr int warps_across = columns / Tile.warp_columns;
  WarpTile<Tile> own{warp / warps_across * Tile.warp_rows, warp % warps_across * Tile.warp_columns};
  // In local memory, since only long products need it.
  volatile float earlier[WarpTile<Tile>::count];
  await_inputs();
  admit_next_kernel();

  for (int step = unit.first_step;; step += group_steps) {
    const int end_step = min(step + group_steps, unit.end_step);
    with_constant(launch.is_f16, [&](auto is_f16) {
      with_constant(launch.a_terms_adjacent, [&](auto a_adjacent) {
        with_constant(launch.b_terms_adjacent, [&](auto b_adjacent) {
          add_terms<Tile, is_f16.value>(
              own,
              OperandTile<Tile, rows, a_adjacent.value>(launch.a, unit.item, unit.top, launch.m),
              OperandTile<Tile, columns, b_adjacent.value>(launch.b, unit.item, unit.left,
                                                           launch.n),
              address_of(shared), step * step_terms, min(end_step * step_terms, launch.k));
        });
      });
    });
    if (step > unit.first_step) own.for_each([&](float& sum, int i) { sum += earlier[i]; });
    if (end_step == unit.end_step) break;
    own.for_each([&](float& sum, int i) {
      earlier[i] = sum;
      sum = 0;
    });
  }
  if (thread_index() >= Tile.multipliers()) return;

  WarpStore<Tile.warp_columns> results(
      launch, reinterpret_cast<std::byte*>(shared) + (warp * outbox_bytes));
  auto& sums = own.sums[0];
#pragma unroll 1
  for (int strip = 0; strip < own.strips; ++strip) {
    results.begin(unit.item, unit.top + own.top + (strip * warp_rows), unit.left + own.left);
    results.finish(sums, unit.group * launch.group_stride,
                   [&](auto is_f16) { results.template store_narrow_pairs<is_f16.value>(sums); });
    static_assert(WarpTile<Tile>::strips <= 2);
#pragma unroll
    for (int i = 0; i < Tile.warp_columns / 2; ++i) sums[i] = own.sums[own.strips - 1][i];
  }
}

constexpr MmaTile mma_tiles[] = {
    {128, 128, 32, 64, 32, 4, 0}, {32, 64, 16, 32, 64, 4, 0}, {16, 32, 16, 16, 128, 6, 4}};

// nvcc cannot launch a kernel whose template argument is an object.
template <int Index>
__global__ void __launch_bounds__(mma_tiles[Index].threads(), 2)
    mma_kernel([[maybe_unused]] const __grid_constant__ MmaLaunch launch) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ __align__(16) float shared[];
  multiply_unit<mma_tiles[Index]>(launch, shared);
#endif
}

template <int Index>
TileKernel mma_kernel_of() {
  constexpr MmaTile tile = mma_tiles[Index];
  constexpr int bytes = tile.stages * tile.stage_bytes();
  static_assert(bytes >= tile.multipliers() / warp_threads * outbox_bytes && bytes <= 99 << 10);
  return {Instruction::mma, tile.rows, tile.columns,
          tile.threads(),   bytes,     reinterpret_cast<const void*>(mma_kernel<Index>)};
}

}  // namespace

std::span<const TileKernel> mma_kernels() {
  static const std::array kernels{mma_kernel_of<0>(), mma_kernel_of<1>(), mma_kernel_of<2>()};
  return kernels;
}

}  // namespace dlops::cuda::tensor
