#pragma once

#include "cuda/async_copy.cuh"
#include "cuda/product/tile_launch.hpp"

namespace dlops::cuda {

/// One operand's side of a tile.
struct SideSizes {
  Fetch fetch;
  int rows;
  int thread_rows;
  int depth;
  int threads;     ///< of the block
  int term_lanes;  ///< that read along a row, in a transposing copy
};

/// Where an operand's stage lies in shared memory: as [row][term] for Fetch::term_quads, and
/// otherwise as [term][row]. A thread's rows are runs of up to four, between other threads' runs.
template <SideSizes Sizes>
struct Side {
  static constexpr Fetch fetch = Sizes.fetch;
  static constexpr int rows = Sizes.rows;
  static constexpr int thread_rows = Sizes.thread_rows;
  static constexpr int depth = Sizes.depth;
  static constexpr int threads = Sizes.threads;

  static constexpr bool by_rows = fetch == Fetch::term_quads;
  static constexpr bool transposes = fetch == Fetch::terms || fetch == Fetch::any;
  static constexpr int run = std::min(thread_rows, 4);
  static constexpr int run_distance = rows / thread_rows * run;
  /// Sixteen lanes take half as many cache lines at a time, but need `twist`, and so runs of four.
  static constexpr int term_lanes = run < 4 ? 8 : Sizes.term_lanes;

  /// The padding spreads over all banks what a warp writes, or what it reads `by_rows`.
  static constexpr int pitch = by_rows ? depth + 4 : transposes ? rows + 4 : rows;
  static constexpr int floats = pitch * (by_rows ? rows : depth);

  /// A thread's nth row, from its first.
  static constexpr __device__ int row_offset(int index) {
    return (index / run * run_distance) + (index % run);
  }

  /// What a term's row numbers are XORed with, to keep sixteen terms apart in the banks.
  static constexpr __device__ int twist(int term) {
    return transposes && term_lanes == 16 ? term / 8 % 2 * 2 : 0;
  }

  /// In floats. It is additive for a thread's first element and the steps from there.
  static constexpr __device__ int place(int row, int term) {
    // Neighbouring threads' rows become neighbours.
    if (by_rows) return (((row % run * (rows / run)) + (row / run)) * pitch) + term;
    return (term * pitch) + row;
  }
};

/// Brings an operand's tile into shared memory, a stage at a time.
template <class Side>
class TileLoader {
  static constexpr bool along_terms = Side::transposes || Side::by_rows;
  static constexpr int width = Side::fetch == Fetch::row_quads || Side::by_rows ? 4 : 1;
  /// The lanes that read neighbouring addresses: at most a cache line, unless threads would be
  /// left over.
  static constexpr int lanes =
      Side::transposes ? Side::term_lanes
      : Side::by_rows  ? std::min(Side::depth, 32) / width
                       : std::max(std::min(Side::rows, 32) / width, Side::threads / Side::depth);
  static constexpr int rows_at_once = along_terms ? Side::threads / lanes : lanes * width;
  static constexpr int terms_at_once = along_terms ? lanes * width : Side::threads / lanes;
  static constexpr int row_steps = (Side::rows + rows_at_once - 1) / rows_at_once;
  static constexpr int term_steps = Side::depth / terms_at_once;
  /// One pointer steps along the strided axis; the other axis is a constant offset from it.
  static constexpr int steps = along_terms ? row_steps : term_steps;
  static_assert(Side::threads % lanes == 0 && Side::depth % terms_at_once == 0);

 public:
  /// `operand` starts at the tile's first row and term.
  __device__ TileLoader(numerics::Matrix<const float> operand, int valid_rows)
      : row_bytes_((along_terms ? operand.row_stride : 1) * float_bytes),
        term_bytes_((along_terms && Side::fetch != Fetch::any ? 1 : operand.column_stride) *
                    float_bytes),
        rows_left_(valid_rows - first_row()),
        from_(reinterpret_cast<const char*>(operand.data) + (first_row() * row_bytes_) +
              (first_term() * term_bytes_)),
        to_(Side::place(first_row() ^ Side::twist(first_term()), first_term()) * float_bytes) {}

  [[nodiscard]] __device__ const char* next() const { return from_; }

  /// Starts one of the `pieces` of the next stage, which must come in order. Terms from
  /// `terms_left` on become zeros, as do rows past the operand's end.
  __device__ __forceinline__ void load(SharedAddress stage, int terms_left, int piece = 0,
                                       int pieces = 1) {
    const std::int64_t step_bytes =
        along_terms ? rows_at_once * row_bytes_ : terms_at_once * term_bytes_;
#pragma unroll
    for (int step = 0; step < steps; ++step) {
      if (step * pieces / steps != piece) continue;
#pragma unroll
      for (int offset = 0; offset < row_steps * term_steps / steps; ++offset) {
        const int row = (along_terms ? step : offset) * rows_at_once;
        const int term = (along_terms ? offset : step) * terms_at_once;
        if (row + rows_at_once > Side::rows && first_row() + row >= Side::rows) continue;
        start_copy<width>(
            stage + to_ + (Side::place(row, term) * float_bytes),
            from_ + (along_terms ? term * term_bytes_ : row * row_bytes_),
            first_term() + term < terms_left && (Side::fetch != Fetch::any || row < rows_left_));
      }
      from_ +=
          step + 1 < steps ? step_bytes : (Side::depth * term_bytes_) - ((steps - 1) * step_bytes);
      asm volatile("" : "+l"(from_));  // or the compiler holds an offset for each step
    }
  }

 private:
  static __device__ int first_row() {
    return static_cast<int>(along_terms ? threadIdx.x / lanes : threadIdx.x % lanes * width);
  }
  static __device__ int first_term() {
    return static_cast<int>(along_terms ? threadIdx.x % lanes * width : threadIdx.x / lanes);
  }

  std::int64_t row_bytes_;
  std::int64_t term_bytes_;
  int rows_left_;
  const char* from_;  ///< this thread's next element
  int to_;
};

/// A thread's rows of an operand, in registers. It holds a term, and the one being read ahead.
template <class Side>
class Fragments {
  static constexpr int width = Side::by_rows ? 4 : Side::run;
  static constexpr int terms = Side::by_rows ? 4 : 1;  ///< that one read brings
  static constexpr int reads = Side::thread_rows * terms / width;

 public:
  /// `first` is the place of the thread's first row and the stage's first term.
  __device__ __forceinline__ void read(const float* first, int term) {
    if (term % terms != 0) return;
#pragma unroll
    for (int i = 0; i < reads; ++i) {
      const int row = Side::row_offset(Side::by_rows ? i : i * width);
      values_[term / terms % 2][i] = load<width>(first + Side::place(row, term));
    }
  }

  __device__ __forceinline__ float operator()(int index, int term) const {
    const auto& values = values_[term / terms % 2];
    if constexpr (Side::by_rows) {
      return values[index].at[term % terms];
    } else {
      return values[index / width].at[(index ^ Side::twist(term)) % width];
    }
  }

 private:
  Floats<width> values_[2][reads];
};

}  // namespace dlops::cuda
