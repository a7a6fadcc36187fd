// Multiplies bands whose bf16 terms go in pairs, on the one target that can.

#if defined(DLOPS_CPU_PRODUCT_PAIRED_BANDS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_PRODUCT_PAIRED_BANDS_INL
#undef DLOPS_CPU_PRODUCT_PAIRED_BANDS_INL
#else
#define DLOPS_CPU_PRODUCT_PAIRED_BANDS_INL
#endif

#include <algorithm>

#include "cpu/product/band-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3
/// A band's only chain, from the registers straight to bf16. With few terms, a second pass over
/// the sums would take as long as the first. No chain of pairs is denormal or -0.
struct RoundingPass {
  Band band;
  const float* panels;
  int pairs;
  const float* bias;  ///< or null
  numerics::Matrix<numerics::Bf16> c;
  std::int64_t columns;

  template <int Vectors = tile_vectors>
  HWY_INLINE void multiply_tile(numerics::Matrix<const float> a, const RowOffsets& offsets, int top,
                                std::int64_t left) const {
    if constexpr (Vectors > 1) {
      if (columns - left <= (Vectors - 1) * lanes)
        return multiply_tile<Vectors - 1>(a, offsets, top, left);
    }
    TileChains<Slot::pair, Vectors> tile(a.data, panels + (left * pairs));
    tile.extend(pairs, offsets, a.column_stride);
    if (bias != nullptr) tile.add_to_each_row(bias + left);
#pragma GCC unroll 6
    for (int row = 0; row < tile_rows; ++row) {
      if (top + row >= band.rows) break;
#pragma GCC unroll 2
      for (int v = 0; v < Vectors; v += 2) {
        const std::int64_t column = left + (v * lanes);
        numerics::Bf16* const to = c.at(top + row, 0) + column;
        __builtin_prefetch(to + (tile_rows * c.row_stride), 1, 2);
        store_halves(
            rounded_normals(tile.chain(row, v), tile.chain(row, std::min(v + 1, Vectors - 1))), to,
            v + 2 < Vectors ? 2 * lanes : columns - column);
      }
    }
  }
};

/// The pass is a copy, which the stores cannot alias.
inline HWY_NOINLINE void multiply_and_round(const RoundingPass pass) {
  for (int top = 0; top < pass.band.rows; top += tile_rows) {
    const numerics::Matrix<const float> a = pass.band.tile_at(top);
    const RowOffsets offsets = row_offsets(pass.band.rows - top, a.row_stride);
    for (std::int64_t left = 0; left < pass.columns; left += tile_columns)
      pass.multiply_tile(a, offsets, top, left);
  }
}

/// Widens the block's bias, in whole vectors. Returns whether it too is sure to be a multiple of
/// 2^-126, and so leaves no sum denormal.
inline bool widen_coarse_bias(const Block& block, float* to) {
  convert(block.bias.data, block.bias.column_stride, to, 1, block.columns);
  std::fill_n(to + block.columns, lanes, 0.0F);
  int fine = 0;
  for (std::int64_t i = 0; i < block.columns; ++i)
    fine |= static_cast<int>(to[i] != 0) & static_cast<int>(numerics::abs(to[i]) < 0x1p-103F);
  return fine == 0;
}

/// Takes one chain's terms in pairs, up to the first band for which that might not be exact.
/// Returns the rows that it has done.
inline HWY_NOINLINE std::int64_t multiply_in_pairs(const Block& block, int term, int terms,
                                                   float* panels) {
  using numerics::Bf16;
  constexpr int pitch = pairs_in(numerics::chain_terms) + line_floats;
  static_assert((band_rows * pitch) + max_block_columns + lanes <= packed_a_size);
  float* const bias = block.bias.data == nullptr ? nullptr : block.buffer + (band_rows * pitch);
  const bool rounds =
      block.rounded.data != nullptr && (bias == nullptr || widen_coarse_bias(block, bias));
  const int pairs = pairs_in(terms);
  const int b_exponent = pack_pair_columns(block.b.as<Bf16>().from(0, term), block.columns, terms,
                                           tile_columns, panel_starts(panels, pairs));
  for (std::int64_t top = 0; top < block.rows; top += band_rows) {
    const numerics::Matrix<const Bf16> a = block.a.as<Bf16>().from(top, term);
    const int rows = static_cast<int>(std::min<std::int64_t>(band_rows, block.rows - top));
    const bool by_rows = a.column_stride == 1;
    const int a_exponent =
        by_rows ? pack_pair_rows(a, rows, block.rows - top, terms, block.buffer, pitch)
                : pack_pair_columns(a, rows, terms, band_rows,
                                    [&](std::int64_t row) { return block.buffer + row; });
    if (!pairs_are_exact(a_exponent, b_exponent)) return top;
    const Band band = by_rows ? Band{{block.buffer, pitch, 1}, tile_rows * pitch, rows}
                              : Band{{block.buffer, 1, band_rows}, tile_rows, rows};
    if (rounds) {
      multiply_and_round({band, panels, pairs, bias, block.rounded.from(top, 0), block.columns});
    } else {
      Pass{block, band, panels, top, term, terms}.multiply<Slot::pair>();
    }
  }
  return block.rows;
}
#endif

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
