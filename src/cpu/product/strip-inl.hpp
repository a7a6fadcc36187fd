// One chain's terms of a few rows against packed panels, compiled once for each target.
//
// A tile of 6 rows by a few vectors holds one chain of each of its sums in registers. Lanes are
// different sums, so the vector width has no say in the order.

#if defined(DLOPS_CPU_PRODUCT_STRIP_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_PRODUCT_STRIP_INL
#undef DLOPS_CPU_PRODUCT_STRIP_INL
#else
#define DLOPS_CPU_PRODUCT_STRIP_INL
#endif

#include <algorithm>
#include <array>

#include "cpu/product/pairs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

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

/// Tiles side by side.
struct Strip {
  numerics::Matrix<const float> a;
  const float* panels;
  float* sums;
  std::int64_t pitch;
  int rows;
  int columns;
  int terms;  ///< or pairs of them
  bool first_chain;
  bool sums_are_cached;  ///< so that they need no prefetch
};

using RowOffsets = std::array<std::int64_t, tile_rows>;

/// Rows past the edge repeat the last one.
HWY_INLINE RowOffsets row_offsets(int rows, std::int64_t stride) {
  RowOffsets offsets;
#pragma GCC unroll 6
  for (int row = 0; row < tile_rows; ++row) offsets[row] = std::min(row, rows - 1) * stride;
  return offsets;
}

template <Slot Kind, int Vectors>
class TileChains {
 public:
  HWY_INLINE TileChains(const float* a, const float* panel) : a_(a), b_(panel) {
#pragma GCC unroll 6
    for (auto& row : chains_) {
#pragma GCC unroll 4
      for (Vector& chain : row) chain = hn::Zero(tag);
    }
  }

  HWY_INLINE void extend(int terms, const RowOffsets& offsets, std::int64_t a_step) {
    const float* const end = b_ + (terms * tile_columns);
    // Unrolled, the loop's addresses no longer fit the registers.
#pragma GCC unroll 1
    for (; b_ != end; b_ += tile_columns, a_ += a_step) {
      Vector column[Vectors];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) column[v] = hn::Load(tag, b_ + (v * lanes));
#pragma GCC unroll 6
      for (int row = 0; row < tile_rows; ++row) {
        const Vector value = hn::Set(tag, a_[offsets[row]]);
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v)
          chains_[row][v] = extended<Kind>(value, column[v], chains_[row][v]);
      }
    }
  }

  HWY_INLINE void add_to(float* sums, std::int64_t pitch, int rows, int last_lanes,
                         bool first) const {
#pragma GCC unroll 6
    for (int row = 0; row < tile_rows; ++row) {
      if (row >= rows) break;
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        add_chain(chains_[row][v], sums + (row * pitch) + (v * lanes),
                  v + 1 < Vectors ? lanes : last_lanes, first);
      }
    }
  }

  HWY_INLINE void add_to_each_row(const float* addend) {
#pragma GCC unroll 6
    for (auto& row : chains_) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v)
        row[v] = hn::Add(row[v], hn::Load(tag, addend + (v * lanes)));
    }
  }

  [[nodiscard]] HWY_INLINE Vector chain(int row, int vector) const { return chains_[row][vector]; }

 private:
  Vector chains_[tile_rows][Vectors];
  const float* a_;
  const float* b_;
};

/// Every tile of the strip must reach into its last vector.
template <Slot Kind, int Vectors>
HWY_NOINLINE void multiply_row_of_tiles(const Strip strip, Prefetcher& upcoming) {
  const RowOffsets offsets = row_offsets(strip.rows, strip.a.row_stride);
  const std::int64_t a_step = strip.a.column_stride;
  constexpr int stretch = 8;  // terms between prefetches
  const int rows_to_fetch = strip.sums_are_cached ? 0 : strip.rows;
  const int first_stretch = std::min(stretch, strip.terms / tile_rows);

  for (int left = 0; left < strip.columns; left += tile_columns) {
    TileChains<Kind, Vectors> chains(strip.a.data, strip.panels + (left * strip.terms));
    float* const sums = strip.sums + left;
    int terms_left = strip.terms;
#pragma GCC unroll 1
    for (int row = 0; row < rows_to_fetch; ++row, terms_left -= first_stretch) {
      // The tile before has brought the line that the two share.
#pragma GCC unroll 4
      for (int column = 0; column < Vectors * lanes; column += line_floats)
        __builtin_prefetch(sums + (row * strip.pitch) + column + (line_floats - 1));
      upcoming.next();
      chains.extend(first_stretch, offsets, a_step);
    }
    for (; terms_left >= stretch; terms_left -= stretch) {
      upcoming.next();
      chains.extend(stretch, offsets, a_step);
    }
    if (strip.sums_are_cached) upcoming.next();
    chains.extend(terms_left, offsets, a_step);

    // Constants spare a whole tile some fifty branches, which count where the terms are few.
    const int last_lanes = strip.columns - left - ((Vectors - 1) * lanes);
    if (Vectors < tile_vectors || strip.rows < tile_rows || last_lanes < lanes) {
      chains.add_to(sums, strip.pitch, strip.rows, last_lanes, strip.first_chain);
    } else if (strip.first_chain) {
      chains.add_to(sums, strip.pitch, tile_rows, lanes, true);
    } else {
      chains.add_to(sums, strip.pitch, tile_rows, lanes, false);
    }
  }
}

template <Slot Kind, int Vectors = tile_vectors - 1>
HWY_INLINE void multiply_narrow_tile(const Strip& tile, Prefetcher& upcoming) {
  if constexpr (Vectors > 1) {
    if (tile.columns <= (Vectors - 1) * lanes)
      return multiply_narrow_tile<Kind, Vectors - 1>(tile, upcoming);
  }
  multiply_row_of_tiles<Kind, Vectors>(tile, upcoming);
}

template <Slot Kind>
HWY_INLINE void multiply_strip(Strip strip, Prefetcher& upcoming) {
  const int columns = strip.columns;
  const int wide = std::min(columns, (columns + lanes - 1) / tile_columns * tile_columns);
  strip.columns = wide;
  if (wide > 0) multiply_row_of_tiles<Kind, tile_vectors>(strip, upcoming);
  if (wide == columns) return;
  strip.columns = columns - wide;
  strip.panels += wide * strip.terms;
  strip.sums += wide;
  multiply_narrow_tile<Kind>(strip, upcoming);
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
