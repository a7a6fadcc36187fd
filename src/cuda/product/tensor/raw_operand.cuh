#pragma once

// An operand that is read where it lies, at any alignment. Threads copy the aligned pieces that
// cover each of its lines, so a line keeps its offset from 16 bytes in shared memory, and the
// factors are gathered from there one by one.

#include "cuda/async_copy.cuh"
#include "cuda/mma.cuh"
#include "cuda/product/tensor/unit.cuh"

namespace dlops::cuda::tensor {

struct Piece {
  std::uintptr_t source;
  int bytes;  ///< the rest of its 16 are zeros; negative if it is not needed

  __device__ __forceinline__ void start(SharedAddress to) const {
    if (bytes >= 0) start_partial_copy<true>(to, reinterpret_cast<const void*>(source), bytes);
  }
};

/// `Size` rows of an operand, from `first` on.
template <int Size, bool TermsAdjacent>
class RawOperand {
 public:
  static constexpr int pitch = RawStaging::pitch(TermsAdjacent);
  static constexpr int line_pieces = pitch / 16;

  __device__ __forceinline__ RawOperand(const numerics::Matrix<const std::uint16_t>& matrix,
                                        Item item, int first, int size)
      : start_(reinterpret_cast<std::uintptr_t>(matrix.item(item.outer, item.inner).at(first, 0))),
        line_bytes_(2 * (TermsAdjacent ? matrix.row_stride : matrix.column_stride)),
        rows_(min(Size, size - first)) {
    // Eight terms or rows on, the offset from 16 bytes is the same again.
    const int row = thread_index() % warp_threads / 4;
    const int term = 2 * (thread_index() % 4);
    for (int i = 0; i < 2; ++i) {
      const int line = TermsAdjacent ? row : term + i;
      own_[i] = (line * pitch) + static_cast<int>((start_ + (line * line_bytes_)) % 16) +
                (2 * (TermsAdjacent ? term + i : row));
    }
  }

  [[nodiscard]] __device__ __forceinline__ std::int64_t term_bytes() const {
    return TermsAdjacent ? 2 : line_bytes_;
  }

  [[nodiscard]] __device__ __forceinline__ int pieces(int terms) const {
    return (TermsAdjacent ? rows_ : padded(terms)) * line_pieces;
  }

  /// Of a stage with `terms` from `term` on, which zeros fill to a whole instruction. Rows past the
  /// matrix are left as they are, since they reach only results that are dropped.
  [[nodiscard]] __device__ __forceinline__ Piece piece(int index, int term, int terms) const {
    const int line = static_cast<int>(static_cast<unsigned>(index) / line_pieces);
    const int place = index - (line * line_pieces);
    if (index >= pieces(terms) || place >= ((TermsAdjacent ? padded(terms) : rows_) + 14) / 8)
      return {start_, -1};
    const std::uintptr_t from = start_ + (term * term_bytes()) + (line * line_bytes_);
    const int length = TermsAdjacent ? terms : (line < terms ? rows_ : -8);
    const int bytes = max(min(static_cast<int>(from % 16) + (2 * length) - (16 * place), 16), 0);
    return {(bytes > 0 ? from + (16 * place) : start_) / 16 * 16, bytes};
  }

  /// The lane's two factors in the eight rows and terms from these on.
  __device__ __forceinline__ unsigned pair(const std::byte* stage, int row, int term) const {
    stage += TermsAdjacent ? (row * pitch) + (2 * term) : (term * pitch) + (2 * row);
    const auto factor = [&](int offset) {
      return unsigned{*reinterpret_cast<const std::uint16_t*>(stage + offset)};
    };
    return factor(own_[0]) | (factor(TermsAdjacent ? own_[0] + 2 : own_[1]) << 16);
  }

 private:
  static __device__ __forceinline__ int padded(int terms) {
    return (terms + mma_terms - 1) & -mma_terms;
  }

  std::uintptr_t start_;
  std::int64_t line_bytes_;
  int rows_;
  int own_[2];
};

/// One instruction's factors, for one lane.
struct Factors {
  uint4 a;
  uint2 b;
};

/// A block's two operands. Its tile is one instruction's size.
template <bool ATermsAdjacent, bool BTermsAdjacent>
struct RawTile {
  __device__ __forceinline__ explicit RawTile(const RawLaunch& launch)
      : unit(launch, blockIdx.x),
        a(launch.a, unit.item, unit.top, launch.m),
        b(launch.b, unit.item, unit.left, launch.n),
        b_offset(launch.b_offset) {}

  [[nodiscard]] __device__ __forceinline__ Factors gather(const std::byte* stage, int term) const {
    return {{a.pair(stage, 0, term), a.pair(stage, 8, term), a.pair(stage, 0, term + 8),
             a.pair(stage, 8, term + 8)},
            {b.pair(stage + b_offset, 0, term), b.pair(stage + b_offset, 0, term + 8)}};
  }

  Unit<mma_rows, mma_columns> unit;
  RawOperand<mma_rows, ATermsAdjacent> a;
  RawOperand<mma_columns, BTermsAdjacent> b;
  int b_offset;
};

}  // namespace dlops::cuda::tensor
