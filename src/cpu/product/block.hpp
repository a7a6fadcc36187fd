#pragma once

#include <algorithm>

#include "numerics/product.hpp"

namespace dlops::cpu {

using Operand = numerics::Matrix<const numerics::AnyFloat>;

/// One thread's share of one group of a product: sums[i, j] = Σ a[i, k] * b[j, k], over at most
/// numerics::group_terms terms. No sum is -0.
struct Block {
  std::int64_t rows;
  std::int64_t columns;
  int terms;
  Operand a;
  Operand b;
  DType replayed;  ///< as for `multiply`; only `multiply_packed` can
  bool pairs;      ///< whether to take bf16 terms in pairs, wherever that is exact
  float* sums;
  std::int64_t pitch;
  bool reuses_sums;  ///< each few rows take the place of the last, which `finished` has used up
  float* buffer;     ///< the thread's own, of the size that the kernel asks for

  /// If not null, called on each few rows as they finish, while they are still in the cache.
  void (*finished)(const void* context, std::int64_t first_row, std::int64_t rows);
  const void* context;
  /// If not null, all that `finished` does is to add any `bias` to each row and round the sums into
  /// this, whose columns are adjacent. The kernel may do that instead.
  numerics::Matrix<numerics::Bf16> rounded{};
  Operand bias{};
};

/// Blocks should start at multiples of these, which suit every vector target.
inline constexpr std::int64_t block_row_unit = 6;
inline constexpr std::int64_t block_column_unit = 16;
inline constexpr std::int64_t max_block_columns = 4096;

/// The general kernel. It packs a chain's worth of b, which must fit the second-level cache.
void multiply_packed(const Block& block);
inline constexpr std::int64_t packed_b_elements = std::int64_t{512} * numerics::chain_terms;
/// The rows of a that are packed or prefetched together, and their packed form.
inline constexpr int band_rows = 8 * block_row_unit;
inline constexpr int packed_a_pitch = 8;
inline constexpr int packed_a_size =
    band_rows / block_row_unit * packed_a_pitch * numerics::chain_terms;

inline std::int64_t packed_buffer_size(std::int64_t columns, std::int64_t terms) {
  constexpr int widest_panel = 64;
  return packed_a_size + (numerics::round_up(columns, widest_panel) *
                          std::min<std::int64_t>(terms, numerics::chain_terms));
}

/// For few rows, where packing b would cost more than using it. One of b's strides must be 1.
void multiply_streaming(const Block& block);
inline constexpr std::int64_t max_streaming_rows = 16;
/// Up to here, bringing in b costs more than the arithmetic.
inline constexpr std::int64_t very_few_rows = 4;
/// The chains in progress, which must fit the first-level cache.
inline constexpr int streaming_chains = 4096;

/// An odd number of cache lines, so that the rows of a's copy do not evict each other.
inline std::int64_t streaming_a_pitch(std::int64_t terms) {
  return numerics::round_up(std::min<std::int64_t>(terms, numerics::group_terms), 32) + 16;
}

inline std::int64_t streaming_buffer_size(std::int64_t rows, std::int64_t terms) {
  return streaming_chains + (rows * streaming_a_pitch(terms));
}

/// Whether the sums of rows of `n` can grow in c itself.
inline bool sums_in_c(const numerics::MixedEpilogue& out, std::int64_t n) {
  return out.c.data.is_f32() && out.beta == 0.0F && (n == 1 || out.c.column_stride == 1);
}

/// Whether such sums need no `finish_rows`.
inline bool is_plain(const numerics::MixedEpilogue& out) {
  return out.alpha == 1.0F && out.bias.data == nullptr && out.preactivation.data == nullptr &&
         out.activation == Activation::none;
}

/// Whether all it does is to add any bias to each row, and store that in adjacent columns.
inline bool only_adds_bias(const numerics::MixedEpilogue& out) {
  return out.alpha == 1.0F && out.beta == 0.0F && out.activation == Activation::none &&
         out.preactivation.data == nullptr && out.c.column_stride == 1 &&
         (out.bias.data == nullptr || out.bias.row_stride == 0);
}

inline bool rounds_to_bf16(const numerics::MixedEpilogue& out) {
  return only_adds_bias(out) && out.c.data.dtype == DType::bf16;
}

/// sums[j] += addend[j]
void add_row(float* sums, const float* addend, std::int64_t count);

/// Rows of sums.
struct SumRows {
  float* data;
  std::int64_t pitch;

  [[nodiscard]] float* row(std::int64_t index) const { return data + (index * pitch); }
};

/// Applies the epilogue to a rectangle of `out.c`. `sums` is overwritten, and may be c itself.
void finish_rows(const numerics::MixedEpilogue& out, std::int64_t top, std::int64_t left,
                 SumRows sums, std::int64_t rows, std::int64_t columns);

}  // namespace dlops::cpu
