#include <algorithm>

#include "cpu/product/paired_bands-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

// b is packed into panels that stay in the second-level cache. a is read where it lies, unless its
// terms are far apart, or have to be widened or paired.

using numerics::chain_terms;
using numerics::Matrix;

static_assert(tile_rows == block_row_unit);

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
