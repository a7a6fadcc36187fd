#include <algorithm>

#include "cpu/lstm/panel.hpp"
#include "cpu/product/pack-inl.hpp"
#include "cpu/product/replay.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

// A panel is strips of [term][tile_columns]. A tile holds one chain of each of its sums in
// registers, and joins it to the finished subtrees that the bits of the chain's number call for.

using numerics::gate_count;
using numerics::Matrix;

constexpr int panel_chain_terms = numerics::recurrent_chain_terms;
constexpr int requests_a_term = tile_columns > 32 ? 2 : 1;
constexpr int level_size = panel_rows * panel_columns;

void pack(const StepWeights& weights, std::int64_t panel, float* to) {
  const Matrix<const float>& all = weights.matrix;
  const auto start = [to, terms = weights.terms](std::int64_t column) {
    return to + (column / tile_columns * tile_columns * terms) + (column % tile_columns);
  };

  if (weights.order == StepWeights::Order::gate_columns) {
    const std::int64_t hidden = weights.columns / gate_count;
    const std::int64_t units = std::min<std::int64_t>(panel_units, hidden - (panel * panel_units));
    if (units < panel_units) std::fill_n(to, weights.panel_size(), 0.0F);
    for (int gate = 0; gate < gate_count; ++gate) {
      pack_columns(all.from((gate * hidden) + (panel * panel_units), 0), units, weights.terms,
                   tile_columns,
                   [&](std::int64_t unit) { return start((gate * panel_units) + unit); });
    }
    return;
  }
  const std::int64_t left = panel * panel_columns;
  const int woven = weights.order == StepWeights::Order::gate_terms ? gate_count : 1;
  const int terms = weights.terms / woven;
  for (int gate = 0; gate < woven; ++gate) {
    pack_columns(all.from(left, gate * terms),
                 std::min<std::int64_t>(panel_columns, weights.columns - left), terms,
                 woven * tile_columns,
                 [&](std::int64_t column) { return start(column) + (gate * tile_columns); });
  }
}

struct Chain {
  const float* const* rows;
  const float* strip;  ///< at the chain's first term
  int first_term;
  int terms;
  unsigned joined_levels;  ///< a bit for each
  bool is_last;
  const float* trees;
  float* to;
  /// The tile's share of the next chain's weights, and the distance between its requests for them.
  const float* upcoming;
  int upcoming_step;
};

template <int Rows, int Vectors>
HWY_NOINLINE void multiply_tile(const Chain& chain) {
  Vector sums[Rows][Vectors];
  const float* a[Rows];
  const auto each = [&](const auto& action) __attribute__((always_inline)) {
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) action(sums[row][v], (row * panel_columns) + (v * lanes));
    }
  };
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) a[row] = chain.rows[row] + chain.first_term;
  each([](Vector& sum, int) { sum = hn::Zero(tag); });

  const float* b = chain.strip;
  const float* upcoming = chain.upcoming;
  const std::int64_t step = chain.upcoming_step;
  const std::int64_t terms = chain.terms;
#pragma GCC unroll 2
  for (std::int64_t term = 0; term < terms; ++term, b += tile_columns) {
    if constexpr (Rows > 2) {
      __builtin_prefetch(upcoming, 0, 2);
      if constexpr (requests_a_term > 1) __builtin_prefetch(upcoming + step, 0, 2);
      upcoming += requests_a_term * step;
    }
    Vector column[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) column[v] = hn::Load(tag, b + (v * lanes));
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const Vector value = hn::Set(tag, a[row][term]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[row][v] = fused(value, column[v], sums[row][v]);
    }
  }

  for (unsigned levels = chain.joined_levels; levels != 0; levels &= levels - 1) {
    const float* const subtree = chain.trees + (std::countr_zero(levels) * level_size);
    each([=](Vector& sum, int at) { sum = hn::Add(hn::Load(tag, subtree + at), sum); });
  }
  if (chain.is_last) each([](Vector& sum, int) { sum = hn::Add(sum, hn::Zero(tag)); });
  each([to = chain.to](const Vector& sum, int at) { hn::Store(sum, tag, to + at); });
}

template <int Rows = tile_rows, int Vectors = tile_vectors>
HWY_INLINE void multiply_fitted_tile(const Chain& chain, int rows, int columns) {
  if constexpr (Vectors > 1 && Rows == tile_rows) {
    if (columns <= (Vectors - 1) * lanes)
      return multiply_fitted_tile<Rows, Vectors - 1>(chain, rows, columns);
  }
  if constexpr (Rows > 1) {
    if (rows < Rows) return multiply_fitted_tile<Rows - 1, Vectors>(chain, rows, columns);
  }
  multiply_tile<Rows, Vectors>(chain);
}

/// All rows at once, since the replay keeps no tile in registers.
void replay_chain(const Chain& chain, int rows, int columns, DType factors) {
  static_assert(panel_rows <= most_replay_rows);
  const float* a[panel_rows];
  for (int row = 0; row < rows; ++row) a[row] = chain.rows[row] + chain.first_term;
  replay({factors, rows, columns, chain.terms, a, 1, chain.strip, tile_columns, chain.to,
          panel_columns, true});
  for (unsigned levels = chain.joined_levels; levels != 0; levels &= levels - 1) {
    const float* const subtree = chain.trees + (std::countr_zero(levels) * level_size);
    for (int at = 0; at < rows * panel_columns; at += panel_columns) {
      for (int column = 0; column < columns; ++column)
        chain.to[at + column] += subtree[at + column];
    }
  }
}

void multiply_tiles(const PanelProduct& product) {
  // Tiles of nearly equal height: a low one at the end would wait for its loads.
  const int tiles = (product.row_count + tile_rows - 1) / tile_rows;
  const int least_rows = product.row_count / tiles;
  const int taller_tiles = product.row_count % tiles;
  const int upcoming_step = std::min(16, (tile_columns - 1) / (tiles * requests_a_term) + 1);
  for (int left = 0; left < product.columns; left += tile_columns) {
    for (int term = 0; term < product.terms; term += panel_chain_terms) {
      const auto number = static_cast<unsigned>(term / panel_chain_terms);
      const bool is_last = term + panel_chain_terms >= product.terms;
      Chain chain{
          product.rows,
          product.panel + (std::int64_t{left} * product.terms) + (term * tile_columns),
          term,
          std::min(panel_chain_terms, product.terms - term),
          is_last ? number : number & ~(number + 1),
          is_last,
          product.trees + left,
          (is_last ? product.sums : product.trees + (std::countr_one(number) * level_size)) + left,
          nullptr,
          upcoming_step};
      if (is_narrow(product.replayed)) {
        replay_chain(chain, product.row_count, std::min(tile_columns, product.columns - left),
                     product.replayed);
        continue;
      }
      chain.upcoming = chain.strip + (chain.terms * tile_columns);
      for (int tile = 0; tile < tiles; ++tile) {
        const int rows = least_rows + (tile < taller_tiles ? 1 : 0);
        multiply_fitted_tile(chain, rows, product.columns - left);
        chain.upcoming += panel_chain_terms * requests_a_term * upcoming_step;
        chain.rows += rows;
        chain.trees += rows * panel_columns;
        chain.to += rows * panel_columns;
      }
    }
  }
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(pack);
HWY_EXPORT(multiply_tiles);

void pack_panel(const StepWeights& weights, std::int64_t panel, float* to) {
  DLOPS_DISPATCH(pack)(weights, panel, to);
}

void multiply_panel(const PanelProduct& product) { DLOPS_DISPATCH(multiply_tiles)(product); }

}  // namespace dlops::cpu
#endif
