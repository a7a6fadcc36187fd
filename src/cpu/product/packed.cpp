#include <algorithm>

#include "cpu/product/block.hpp"
#include "cpu/product/pack-inl.hpp"
#include "cpu/product/replay.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

// A tile of 6 rows by a few vectors holds one chain of each of its sums in registers. Lanes are
// different sums, so the vector width has no say in the order. b is packed into panels that stay
// in the second-level cache; a is read where it lies, unless its terms are far apart or
// have to be widened.

using numerics::chain_terms;
using numerics::Matrix;

static_assert(tile_rows == block_row_unit);

/// Asks for a strided region, a cache line at a time, in the shadow of the arithmetic.
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(Source start, std::int64_t stride, std::int64_t runs, std::int64_t length)
      : run_(start.as<char>()),
        stride_(stride * start.element_bytes()),
        runs_left_(runs),
        run_bytes_((length * start.element_bytes()) + ((line_floats - 1) * 4)) {}

  HWY_INLINE void next() {
    if (runs_left_ <= 0) return;
    __builtin_prefetch(run_ + offset_, 0, 2);
    offset_ += line_floats * 4;
    if (offset_ < run_bytes_) return;
    offset_ = 0;
    if (--runs_left_ > 0) run_ += stride_;
  }

 private:
  const char* run_ = nullptr;
  std::int64_t stride_ = 0;
  std::int64_t runs_left_ = 0;
  std::int64_t run_bytes_ = 0;
  std::int64_t offset_ = 0;
};

struct Tile {
  Matrix<const float> a;
  const float* panel;
  float* sums;
  std::int64_t pitch;
  int rows;
  int columns;
  int terms;
  bool first_chain;
};

template <int Vectors>
HWY_NOINLINE void multiply_tile(const Tile& tile, Prefetcher& upcoming) {
  Vector chains[tile_rows][Vectors];
  std::int64_t offsets[tile_rows];  // rows past the edge repeat the last one
#pragma GCC unroll 6
  for (int row = 0; row < tile_rows; ++row) {
    offsets[row] = std::min(row, tile.rows - 1) * tile.a.row_stride;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) chains[row][v] = hn::Zero(tag);
  }
  const float* a = tile.a.data;
  const float* b = tile.panel;
  const std::int64_t a_step = tile.a.column_stride;
  const auto step = [&]() __attribute__((always_inline)) {
    Vector column[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) column[v] = hn::Load(tag, b + (v * lanes));
#pragma GCC unroll 6
    for (int row = 0; row < tile_rows; ++row) {
      const Vector value = hn::Set(tag, a[offsets[row]]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) chains[row][v] = fused(value, column[v], chains[row][v]);
    }
    a += a_step;
    b += tile_columns;
  };

  constexpr int stretch = 8;
  constexpr int lines_a_row = (Vectors * lanes / line_floats) + 1;
  const int stretches = tile.terms / stretch;
  if (stretches < tile_rows) {
    // Too short to hide its own misses, so it asks for those of a later tile.
    constexpr int ahead = 128;
    for (int row = 0; row < tile.rows; ++row) {
      for (int column = 0; column < Vectors * lanes; column += line_floats)
        __builtin_prefetch(tile.sums + (row * tile.pitch) + column + ahead, 1, 2);
    }
  }
  for (int done = 0; done < stretches; ++done) {
    if (done < tile.rows * lines_a_row) {
      __builtin_prefetch(
          tile.sums + (done / lines_a_row * tile.pitch) + (done % lines_a_row * line_floats), 1, 2);
    }
    upcoming.next();
#pragma GCC unroll 4
    for (int term = 0; term < stretch; ++term) step();
  }
  for (int term = stretches * stretch; term < tile.terms; ++term) step();

  float* const sums = tile.sums;
  const std::int64_t pitch = tile.pitch;
  const int rows = tile.rows;
  const int last_lanes = tile.columns - ((Vectors - 1) * lanes);
  const bool first = tile.first_chain;
#pragma GCC unroll 6
  for (int row = 0; row < tile_rows; ++row) {
    if (row >= rows) break;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      add_chain(chains[row][v], sums + (row * pitch) + (v * lanes),
                v + 1 < Vectors ? lanes : last_lanes, first);
    }
  }
}

template <int Vectors = tile_vectors>
HWY_INLINE void multiply_fitted_tile(const Tile& tile, Prefetcher& upcoming) {
  if constexpr (Vectors > 1) {
    if (tile.columns <= (Vectors - 1) * lanes)
      return multiply_fitted_tile<Vectors - 1>(tile, upcoming);
  }
  multiply_tile<Vectors>(tile, upcoming);
}

/// Writes panels of [term][tile_columns].
template <class T>
HWY_NOINLINE void pack_b(Matrix<const T> b, std::int64_t columns, int terms, float* panels) {
  pack_columns(b, columns, terms, tile_columns, [=](std::int64_t column) {
    return panels + (column / tile_columns * terms * tile_columns) + (column % tile_columns);
  });
}

/// Writes each tile's rows as [term][packed_a_pitch].
template <class T>
HWY_NOINLINE void pack_a(Matrix<const T> a, int rows, int terms, float* tiles) {
  const hn::CappedTag<float, packed_a_pitch> run;
  for (int term = 0; term < terms; ++term) {
    for (int row = 0; row < rows; row += tile_rows) {
      float* to = tiles + (((row / tile_rows * terms) + term) * packed_a_pitch);
      if (a.row_stride == 1 && row + packed_a_pitch <= rows) {
        for (std::size_t i = 0; i < packed_a_pitch; i += hn::Lanes(run))
          hn::Store(load_floats(run, &a(row, term) + i), run, to + i);
      } else {
        for (int i = 0; i < std::min(tile_rows, rows - row); ++i) to[i] = a(row + i, term);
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

Band band_of(const Operand& a, int rows, int terms, float* buffer) {
  if (std::abs(a.column_stride) > packed_a_pitch) {
    numerics::with_float_type(a.data.dtype,
                              [&]<class T>(T) { pack_a(a.as<T>(), rows, terms, buffer); });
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

  [[nodiscard]] int columns_at(std::int64_t left) const {
    return static_cast<int>(std::min<std::int64_t>(tile_columns, block.columns - left));
  }
  [[nodiscard]] float* sums_at(int row, std::int64_t left) const {
    return block.sums + ((top + row) * block.pitch) + left;
  }
  void finish(int row, int rows) const {
    if (term + terms == block.terms && block.finished != nullptr)
      block.finished(block.context, top + row, rows);
  }

  void multiply() const {
    Prefetcher upcoming = following_band(block, top, term);
    for (int row = 0; row < band.rows; row += tile_rows) {
      Tile tile{band.tile_at(row),
                nullptr,
                nullptr,
                block.pitch,
                std::min(tile_rows, band.rows - row),
                0,
                terms,
                term == 0};
      for (std::int64_t left = 0; left < block.columns; left += tile_columns) {
        tile.panel = panels + (left * terms);
        tile.sums = sums_at(row, left);
        tile.columns = columns_at(left);
        multiply_fitted_tile(tile, upcoming);
      }
      finish(row, tile.rows);
    }
  }

  /// Hopper has one chain for a whole group, so each pass goes on from the last.
  void replay_hopper() const {
    static_assert(band_rows <= most_replay_rows && chain_terms % replay_step_terms == 0);
    const float* rows[band_rows];
    for (int row = 0; row < band.rows; ++row) rows[row] = band.tile_at(row).at(row % tile_rows, 0);
    for (std::int64_t left = 0; left < block.columns; left += tile_columns) {
      replay({block.replayed, band.rows, columns_at(left), terms, rows,
              band.first_tile.column_stride, panels + (left * terms), tile_columns,
              sums_at(0, left), block.pitch, term == 0});
    }
    finish(0, band.rows);
  }
};

void packed_block(const Block& block) {
  float* const panels = block.buffer + packed_a_size;
  for (int term = 0; term < block.terms; term += chain_terms) {
    const int terms = std::min(chain_terms, block.terms - term);
    numerics::with_float_type(block.b.data.dtype, [&]<class T>(T) {
      pack_b(block.b.as<T>().from(0, term), block.columns, terms, panels);
    });
    for (std::int64_t top = 0; top < block.rows; top += band_rows) {
      const int rows = static_cast<int>(std::min<std::int64_t>(band_rows, block.rows - top));
      const Pass pass{block,  band_of(block.a.from(top, term), rows, terms, block.buffer),
                      panels, top,
                      term,   terms};
      is_narrow(block.replayed) ? pass.replay_hopper() : pass.multiply();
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
