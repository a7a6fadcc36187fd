// Multiplies a band of a by the packed panels of b, compiled once for each target.

#if defined(DLOPS_CPU_PRODUCT_BAND_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_PRODUCT_BAND_INL
#undef DLOPS_CPU_PRODUCT_BAND_INL
#else
#define DLOPS_CPU_PRODUCT_BAND_INL
#endif

#include <algorithm>

#include "cpu/product/block.hpp"
#include "cpu/product/replay.hpp"
#include "cpu/product/strip-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

/// Where a column starts, in panels of [term][tile_columns].
HWY_INLINE auto panel_starts(float* panels, int terms) {
  return [=](std::int64_t column) {
    return panels + (column / tile_columns * terms * tile_columns) + (column % tile_columns);
  };
}

/// The band of a that follows the one at (top, term).
inline Prefetcher following_band(const Block& block, std::int64_t top, int term) {
  top += band_rows;
  if (top >= block.rows) {
    top = 0;
    term += numerics::chain_terms;
  }
  if (term >= block.terms) return {};
  const std::int64_t rows = std::min<std::int64_t>(band_rows, block.rows - top);
  const int terms = std::min(numerics::chain_terms, block.terms - term);
  const Operand& a = block.a;
  if (a.column_stride == 1) return {a.at(top, term), a.row_stride, rows, terms};
  return a.row_stride == 1 ? Prefetcher{a.at(top, term), a.column_stride, terms, rows}
                           : Prefetcher{};
}

/// Up to `band_rows` rows of a, as floats.
struct Band {
  numerics::Matrix<const float> first_tile;
  std::int64_t tile_stride;
  int rows;

  [[nodiscard]] numerics::Matrix<const float> tile_at(int row) const {
    return {first_tile.data + (row / tile_rows * tile_stride), first_tile.row_stride,
            first_tile.column_stride};
  }
};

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
    static_assert(band_rows <= most_replay_rows && numerics::chain_terms % replay_step_terms == 0);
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

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
