#pragma once

// The product of one step. Its weights are used again at every step, so they are packed once, into
// panels of 64 columns.

#include <bit>
#include <cstdint>

#include "numerics/lstm.hpp"

namespace dlops::cpu {

inline constexpr int panel_columns = 64;
/// The units whose four gates fill a panel.
inline constexpr int panel_units = panel_columns / numerics::gate_count;
/// The most rows in one product with a panel, so that their sums stay in the first-level cache.
inline constexpr int panel_rows = 48;

struct StepWeights : numerics::StepWeights {
  [[nodiscard]] std::int64_t panels() const { return numerics::ceil_div(columns, panel_columns); }
  [[nodiscard]] std::int64_t panel_size() const { return std::int64_t{panel_columns} * terms; }
  /// Floats for the unfinished trees of `multiply_panel`.
  [[nodiscard]] std::int64_t tree_size() const {
    const auto chains = numerics::ceil_div(terms, numerics::recurrent_chain_terms);
    return std::bit_width<std::uint64_t>(chains - 1) * panel_rows * panel_columns;
  }
};

void pack_panel(const StepWeights& weights, std::int64_t panel, float* to);

/// sums[row * panel_columns + column] = the recurrent dot product of a row and a column.
struct PanelProduct {
  const float* const* rows;
  int row_count;
  const float* panel;
  int columns;  ///< sums past these are left as they are, a vector's worth aside
  int terms;
  float* sums;
  float* trees;
  DType replayed;  ///< as for `multiply`
};

void multiply_panel(const PanelProduct& product);

}  // namespace dlops::cpu
