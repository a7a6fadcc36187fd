#include <algorithm>
#include <cstring>

#include "cpu/product/block.hpp"
#include "cpu/product/pack-inl.hpp"
#include "cpu/product/pairs.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

// b is read once, straight from memory, and a few of its terms at a time are held in registers
// while every row of a uses them. Lanes are different columns, so the order is the contract's.

using numerics::chain_terms;

/// Extends the chains of `Rows` rows by `Depth` terms.
template <int Rows, int Depth>
HWY_INLINE void extend(const float* a, std::int64_t a_pitch, const Vector (&b)[Depth],
                       float* chains) {
  Vector sums[Rows];
#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row) sums[row] = hn::Load(tag, chains + (row * lanes));
#pragma GCC unroll 16
  for (int term = 0; term < Depth; ++term) {
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row)
      sums[row] = fused(hn::Set(tag, a[(row * a_pitch) + term]), b[term], sums[row]);
  }
#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row) hn::Store(sums[row], tag, chains + (row * lanes));
}

/// `chains` is [row][lane].
template <int Depth>
HWY_INLINE void extend_all(const float* a, std::int64_t a_pitch, int rows, const Vector (&b)[Depth],
                           float* chains) {
  int row = 0;
  for (; row + 4 <= rows; row += 4)
    extend<4>(a + (row * a_pitch), a_pitch, b, chains + (row * lanes));
  for (; row < rows; ++row) extend<1>(a + (row * a_pitch), a_pitch, b, chains + (row * lanes));
}

/// Moves one vector of columns' finished chains into the sums, and starts them again from 0.
HWY_INLINE void finish_chains(const Block& block, std::int64_t column, float* chains, bool first) {
  for (std::int64_t row = 0; row < block.rows; ++row) {
    add_chain(hn::Load(tag, chains + (row * lanes)), block.sums + (row * block.pitch) + column,
              block.columns - column, first);
    hn::Store(hn::Zero(tag), tag, chains + (row * lanes));
  }
}

/// b's terms are adjacent: follow a vector's worth of its rows from end to end.
template <class T>
HWY_NOINLINE void stream_along_terms(const Block& block, const float* a, std::int64_t a_pitch,
                                     float* chains) {
  constexpr int line = 64 / sizeof(T);
  const numerics::Matrix<const T> operand = block.b.as<T>();
  const int rows = static_cast<int>(block.rows);
  std::fill_n(chains, rows * lanes, 0.0F);
  for (std::int64_t column = 0; column < block.columns; column += lanes) {
    for (int start = 0; start < block.terms; start += chain_terms) {
      const int end = std::min(block.terms, start + chain_terms);
      for (int term = start; term < end; term += lanes) {
        if (term % line == 0 && column + lanes <= block.columns) {
#pragma GCC unroll 16
          for (int row = 0; row < lanes; ++row)
            __builtin_prefetch(&operand(column + row, term) + (6 * line), 0, 2);
        }
        Vector square[lanes];
        load_transposed(&operand(column, term), operand.row_stride, block.columns - column,
                        end - term, square);
        extend_all(a + term, a_pitch, rows, square, chains);
      }
      finish_chains(block, column, chains, start == 0);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
/// Writes up to a vector's worth of rows and of their pairs of terms as [pair][row], and prefetches
/// what lies `ahead` of each row.
HWY_NOINLINE void turn_pairs(const numerics::Bf16* from, std::int64_t stride, std::int64_t rows,
                             int terms, std::int64_t ahead, float* to) {
  alignas(64) float unturned[lanes * lanes];
  const auto fetch = [&](int count, std::int64_t present) __attribute__((always_inline)) {
#pragma GCC unroll 16
    for (int row = 0; row < lanes; ++row) {
      __builtin_prefetch(from + ahead, 0, 2);
      hn::Store(hn::BitCast(tag, load_halves(from, count)), tag, unturned + (row * lanes));
      if (row + 1 < present) from += stride;
    }
  };
  const bool is_whole = rows >= lanes && terms >= 2 * lanes;
  is_whole ? fetch(2 * lanes, lanes) : fetch(terms, rows);
  Vector pairs[lanes];
  load_transposed(unturned, lanes, lanes, lanes, pairs);
#pragma GCC unroll 16
  for (int pair = 0; pair < lanes; ++pair) hn::Store(pairs[pair], tag, to + (pair * lanes));
}

/// The vectors of columns that take turns, since each chain waits for its last term.
constexpr int turned_vectors = 4;
using TurnedPairs = float[turned_vectors][lanes * lanes];

/// Extends one row's chains, whose vectors lie `pitch` apart.
HWY_INLINE void extend_by_pairs(const float* a, const TurnedPairs& b, int pairs, float* chains,
                                int pitch) {
  Vector sums[turned_vectors];
#pragma GCC unroll 4
  for (int v = 0; v < turned_vectors; ++v) sums[v] = hn::Load(tag, chains + (v * pitch));
  for (int pair = 0; pair < pairs; ++pair, a += 2) {
#pragma GCC unroll 4
    for (int v = 0; v < turned_vectors; ++v) {
      const auto words = hn::BitCast(pair_tag, hn::Load(tag, b[v] + (pair * lanes)));
      const Vector first = hn::BitCast(tag, hn::ShiftLeft<16>(words));
      const Vector second = hn::BitCast(tag, hn::And(words, hn::Set(pair_tag, 0xffff0000)));
      sums[v] = fused(hn::Set(tag, a[1]), second, fused(hn::Set(tag, a[0]), first, sums[v]));
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < turned_vectors; ++v) hn::Store(sums[v], tag, chains + (v * pitch));
}

/// As `stream_along_terms`, but bf16 is turned before it is widened. That takes half the shuffles,
/// and a widening for each row.
HWY_NOINLINE void stream_along_pairs(const Block& block, const float* a, std::int64_t a_pitch,
                                     float* chains) {
  constexpr int width = turned_vectors * lanes;
  const numerics::Matrix<const numerics::Bf16> operand = block.b.as<numerics::Bf16>();
  const int rows = static_cast<int>(block.rows);
  const int lead = std::min(128, block.terms);
  alignas(64) TurnedPairs turned;
  if (block.columns <= width - lanes) std::memset(turned, 0, sizeof turned);
  std::fill_n(chains, rows * width, 0.0F);
  for (std::int64_t left = 0; left < block.columns; left += width) {
    const std::int64_t right = std::min(block.columns, left + width);
    for (int start = 0; start < block.terms; start += chain_terms) {
      const int end = std::min(block.terms, start + chain_terms);
      for (int term = start; term < end; term += 2 * lanes) {
        // Past the end of these columns come the next ones.
        const std::int64_t ahead =
            lead + (term + lead < block.terms ? 0 : (width * operand.row_stride) - block.terms);
        for (std::int64_t column = left; column < right; column += lanes) {
          turn_pairs(operand.at(column, term), operand.row_stride, right - column, end - term,
                     ahead, turned[(column - left) / lanes]);
        }
        for (int row = 0; row < rows; ++row) {
          extend_by_pairs(a + (row * a_pitch) + term, turned, std::min(lanes, pairs_in(end - term)),
                          chains + (row * lanes), rows * lanes);
        }
      }
      for (std::int64_t column = left; column < right; column += lanes)
        finish_chains(block, column, chains + ((column - left) * rows), start == 0);
    }
  }
}
#endif

/// b's columns are adjacent: sweep as wide a stretch of them as the chains allow.
template <class T>
HWY_NOINLINE void stream_along_columns(const Block& block, const float* a, std::int64_t a_pitch,
                                       float* chains) {
  const numerics::Matrix<const T> operand = block.b.as<T>();
  constexpr int depth = 8;
  const int rows = static_cast<int>(block.rows);
  const std::int64_t width = std::min(std::int64_t{streaming_chains} / rows / lanes * lanes,
                                      numerics::round_up(block.columns, lanes));
  std::fill_n(chains, rows * width, 0.0F);
  for (std::int64_t left = 0; left < block.columns; left += width) {
    const std::int64_t right = std::min(block.columns, left + width);
    for (int start = 0; start < block.terms; start += chain_terms) {
      const int end = std::min(block.terms, start + chain_terms);
      for (int term = start; term < end; term += depth) {
        const bool prefetches = term + (2 * depth) <= block.terms;
        std::int64_t column = left;
        for (; prefetches && column + lanes <= right; column += lanes) {  // with no edge to mind
          Vector b[depth];
          const T* from = operand.at(column, term);
#pragma GCC unroll 8
          for (int k = 0; k < depth; ++k, from += operand.column_stride) {
            __builtin_prefetch(from + (depth * operand.column_stride), 0, 2);
            b[k] = load_floats(tag, from);
          }
          extend_all(a + term, a_pitch, rows, b, chains + ((column - left) * rows));
        }
        for (; column < right; column += lanes) {
          Vector b[depth];
#pragma GCC unroll 8
          for (int k = 0; k < depth; ++k) {
            if (prefetches) __builtin_prefetch(&operand(column, term + depth + k), 0, 2);
            b[k] = term + k < end ? load_first(&operand(column, term + k), right - column)
                                  : hn::Zero(tag);
          }
          extend_all(a + term, a_pitch, rows, b, chains + ((column - left) * rows));
        }
      }
      for (std::int64_t column = left; column < right; column += lanes) {
        finish_chains(block, column, chains + ((column - left) * rows), start == 0);
      }
    }
  }
}

void streaming_block(const Block& block) {
  float* const chains = block.buffer;
  float* const a = block.buffer + streaming_chains;
  const std::int64_t a_pitch = streaming_a_pitch(block.terms);
  for (std::int64_t row = 0; row < block.rows; ++row) {
    float* const to = a + (row * a_pitch);
    convert(block.a.at(row, 0), block.a.column_stride, to, 1, block.terms);
    std::fill_n(to + block.terms, 16, 0.0F);  // to go with the zeros that pad b
  }
  numerics::with_float_type(block.b.data.dtype, [&]<class T>(T) {
#if HWY_TARGET != HWY_SCALAR
    if (std::is_same_v<T, numerics::Bf16> && block.b.row_stride != 1 && block.rows <= very_few_rows)
      return stream_along_pairs(block, a, a_pitch, chains);
#endif
    (block.b.row_stride == 1 ? stream_along_columns<T> : stream_along_terms<T>)(block, a, a_pitch,
                                                                                chains);
  });
  if (block.finished != nullptr) block.finished(block.context, 0, block.rows);
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(streaming_block);

void multiply_streaming(const Block& block) { DLOPS_DISPATCH(streaming_block)(block); }

}  // namespace dlops::cpu
#endif
