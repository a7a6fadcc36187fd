#include <algorithm>

#include "cpu/product/block.hpp"
#include "cpu/product/replay.hpp"
#include "cpu/product/strip-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

// b is packed into panels that stay in the second-level cache. a is read where it lies, unless its
// terms are far apart, or have to be widened or paired.

using numerics::chain_terms;
using numerics::Matrix;

static_assert(tile_rows == block_row_unit);

/// Where a column starts, in panels of [term][tile_columns].
HWY_INLINE auto panel_starts(float* panels, int terms) {
  return [=](std::int64_t column) {
    return panels + (column / tile_columns * terms * tile_columns) + (column % tile_columns);
  };
}

template <class T>
HWY_NOINLINE void pack_b(Matrix<const T> b, std::int64_t columns, int terms, float* panels) {
  pack_columns(b, columns, terms, tile_columns, panel_starts(panels, terms));
}

/// Writes each tile of the first `rows` rows as [term][packed_a_pitch]. `a` has `all_rows`.
template <class T>
HWY_NOINLINE void pack_a(Matrix<const T> a, int rows, std::int64_t all_rows, int terms,
                         float* tiles) {
  const hn::CappedTag<float, packed_a_pitch> run;
  constexpr int depth = 8;  // so that whole cache lines are both read and written
  for (int start = 0; start < terms; start += depth) {
    const int end = std::min(terms, start + depth);
    for (int row = 0; row < rows; row += tile_rows) {
      float* const tile = tiles + (row / tile_rows * terms * packed_a_pitch);
      const bool is_run = a.row_stride == 1 && row + packed_a_pitch <= all_rows;
      for (int term = start; term < end; ++term) {
        float* const to = tile + (term * packed_a_pitch);
        if (is_run) {
          for (std::size_t i = 0; i < packed_a_pitch; i += hn::Lanes(run))
            hn::Store(load_floats(run, &a(row, term) + i), run, to + i);
        } else {
          for (int i = 0; i < std::min(tile_rows, rows - row); ++i) to[i] = a(row + i, term);
        }
      }
    }
  }
}

/// The band of a that follows the one at (top, term).
Prefetcher following_band(const Block& block, std::int64_t top, int term) {
  top += band_rows;
  if (top >= block.rows) {
    top = 0;
    term += chain_terms;
  }
  if (term >= block.terms) return {};
  const std::int64_t rows = std::min<std::int64_t>(band_rows, block.rows - top);
  const int terms = std::min(chain_terms, block.terms - term);
  const Operand& a = block.a;
  if (a.column_stride == 1) return {a.at(top, term), a.row_stride, rows, terms};
  return a.row_stride == 1 ? Prefetcher{a.at(top, term), a.column_stride, terms, rows}
                           : Prefetcher{};
}

/// Up to `band_rows` rows of a, as floats.
struct Band {
  Matrix<const float> first_tile;
  std::int64_t tile_stride;
  int rows;

  [[nodiscard]] Matrix<const float> tile_at(int row) const {
    return {first_tile.data + (row / tile_rows * tile_stride), first_tile.row_stride,
            first_tile.column_stride};
  }
};

/// The first band of the `all_rows` that `a` has.
Band band_of(const Operand& a, std::int64_t all_rows, int terms, float* buffer) {
  const int rows = static_cast<int>(std::min<std::int64_t>(band_rows, all_rows));
  if (std::abs(a.column_stride) > packed_a_pitch) {
    numerics::with_float_type(
        a.data.dtype, [&]<class T>(T) { pack_a(a.as<T>(), rows, all_rows, terms, buffer); });
    return {{buffer, 1, packed_a_pitch}, terms * packed_a_pitch, rows};
  }
  if (a.data.is_f32()) return {a.as(), tile_rows * a.row_stride, rows};
  constexpr int pitch = chain_terms + line_floats;  // so that the rows do not evict each other
  static_assert(band_rows * pitch <= packed_a_size);
  for (int row = 0; row < rows; ++row)
    convert(a.at(row, 0), a.column_stride, buffer + (row * pitch), 1, terms);
  return {{buffer, pitch, 1}, tile_rows * pitch, rows};
}

/// One chain's terms of a band, against all the panels.
struct Pass {
  const Block& block;
  Band band;
  const float* panels;
  std::int64_t top;
  int term;
  int terms;

  void finish(int row, int rows) const {
    if (term + terms == block.terms && block.finished != nullptr)
      block.finished(block.context, top + row, rows);
  }

  template <Slot Kind>
  void multiply() const {
    const int steps = Kind == Slot::pair ? pairs_in(terms) : terms;
    Prefetcher upcoming = following_band(block, top, term);
    for (int row = 0; row < band.rows; row += tile_rows) {
      const int rows = std::min(tile_rows, band.rows - row);
      float* const sums = block.sums + (block.reuses_sums ? 0 : (top + row) * block.pitch);
      multiply_strip<Kind>({band.tile_at(row), panels, sums, block.pitch, rows,
                            static_cast<int>(block.columns), steps, term == 0, block.reuses_sums},
                           upcoming);
      finish(row, rows);
    }
  }

  /// Hopper has one chain for a whole group, so each pass goes on from the last.
  void replay_hopper() const {
    static_assert(band_rows <= most_replay_rows && chain_terms % replay_step_terms == 0);
    const float* rows[band_rows];
    for (int row = 0; row < band.rows; ++row) rows[row] = band.tile_at(row).at(row % tile_rows, 0);
    for (std::int64_t left = 0; left < block.columns; left += tile_columns) {
      const auto columns =
          static_cast<int>(std::min<std::int64_t>(tile_columns, block.columns - left));
      replay({block.replayed, band.rows, columns, terms, rows, band.first_tile.column_stride,
              panels + (left * terms), tile_columns, block.sums + (top * block.pitch) + left,
              block.pitch, term == 0});
    }
    finish(0, band.rows);
  }
};

#if HWY_TARGET == HWY_AVX3
/// A band's only chain, from the registers straight to bf16. With few terms, a second pass over
/// the sums would take as long as the first. No chain of pairs is denormal or -0.
struct RoundingPass {
  Band band;
  const float* panels;
  int pairs;
  const float* bias;  ///< or null
  Matrix<numerics::Bf16> c;
  std::int64_t columns;

  template <int Vectors = tile_vectors>
  HWY_INLINE void multiply_tile(Matrix<const float> a, const RowOffsets& offsets, int top,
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
HWY_NOINLINE void multiply_and_round(const RoundingPass pass) {
  for (int top = 0; top < pass.band.rows; top += tile_rows) {
    const Matrix<const float> a = pass.band.tile_at(top);
    const RowOffsets offsets = row_offsets(pass.band.rows - top, a.row_stride);
    for (std::int64_t left = 0; left < pass.columns; left += tile_columns)
      pass.multiply_tile(a, offsets, top, left);
  }
}

/// Widens the block's bias, in whole vectors. Returns whether it too is sure to be a multiple of
/// 2^-126, and so leaves no sum denormal.
bool widen_coarse_bias(const Block& block, float* to) {
  convert(block.bias.data, block.bias.column_stride, to, 1, block.columns);
  std::fill_n(to + block.columns, lanes, 0.0F);
  int fine = 0;
  for (std::int64_t i = 0; i < block.columns; ++i)
    fine |= static_cast<int>(to[i] != 0) & static_cast<int>(numerics::abs(to[i]) < 0x1p-103F);
  return fine == 0;
}

/// Takes one chain's terms in pairs, up to the first band for which that might not be exact.
/// Returns the rows that it has done.
HWY_NOINLINE std::int64_t multiply_in_pairs(const Block& block, int term, int terms,
                                            float* panels) {
  using numerics::Bf16;
  constexpr int pitch = pairs_in(chain_terms) + line_floats;
  static_assert((band_rows * pitch) + max_block_columns + lanes <= packed_a_size);
  float* const bias = block.bias.data == nullptr ? nullptr : block.buffer + (band_rows * pitch);
  const bool rounds =
      block.rounded.data != nullptr && (bias == nullptr || widen_coarse_bias(block, bias));
  const int pairs = pairs_in(terms);
  const int b_exponent = pack_pair_columns(block.b.as<Bf16>().from(0, term), block.columns, terms,
                                           tile_columns, panel_starts(panels, pairs));
  for (std::int64_t top = 0; top < block.rows; top += band_rows) {
    const Matrix<const Bf16> a = block.a.as<Bf16>().from(top, term);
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

void packed_block(const Block& block) {
  float* const panels = block.buffer + packed_a_size;
  for (int term = 0; term < block.terms; term += chain_terms) {
    const int terms = std::min(chain_terms, block.terms - term);
    std::int64_t top = 0;
#if HWY_TARGET == HWY_AVX3
    if (block.pairs) top = multiply_in_pairs(block, term, terms, panels);
    if (top == block.rows) continue;
#endif
    numerics::with_float_type(block.b.data.dtype, [&]<class T>(T) {
      pack_b(block.b.as<T>().from(0, term), block.columns, terms, panels);
    });
    for (; top < block.rows; top += band_rows) {
      const Band band = band_of(block.a.from(top, term), block.rows - top, terms, block.buffer);
      const Pass pass{block, band, panels, top, term, terms};
      is_narrow(block.replayed) ? pass.replay_hopper() : pass.multiply<Slot::term>();
    }
  }
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(packed_block);

void multiply_packed(const Block& block) { DLOPS_DISPATCH(packed_block)(block); }

}  // namespace dlops::cpu
#endif
