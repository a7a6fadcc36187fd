#pragma once

#include <algorithm>

#include "dlops/ops/lstm.hpp"
#include "numerics/lstm_cell.hpp"

namespace dlops::core {

/// Those of an op whose `x` and first weights have been checked.
struct LstmSizes {
  explicit LstmSizes(const LstmForward& op)
      : steps(op.x.shape()[op.batch_first ? 1 : 0]),
        samples(op.x.shape()[op.batch_first ? 0 : 1]),
        inputs(op.x.shape()[2]),
        hidden(op.weights[0].weight_hh.shape()[0] / numerics::gate_count),
        width(op.weights[0].weight_hh.shape()[1]),
        saved_rows(std::min(rows(), op.max_total_length.value_or(rows()))),
        directions(op.bidirectional ? 2 : 1),
        layers(std::ssize(op.weights) / directions),
        projects(op.weights[0].weight_hr.present()),
        drops(layers > 1 && (op.dropout.is_view() || op.dropout.value() != 0)) {}

  [[nodiscard]] std::int64_t rows() const { return steps * samples; }
  [[nodiscard]] std::int64_t cells() const { return layers * directions; }
  [[nodiscard]] std::int64_t gates() const { return numerics::gate_count * hidden; }
  [[nodiscard]] std::int64_t outputs() const { return directions * width; }
  [[nodiscard]] std::int64_t inputs_of(std::int64_t layer) const {
    return layer == 0 ? inputs : outputs();
  }
  /// For LstmSaved.
  [[nodiscard]] Dims recorded() const {
    return {steps, samples, inputs, hidden, projects ? width : 0, layers, directions, saved_rows};
  }
  [[nodiscard]] bool is_compact() const { return saved_rows < rows(); }

  // The portable saved state is every cell's gates, then their cell states, and then the output of
  // each layer but the last, before dropout. Each is packed as [steps, samples, columns], or
  // if the state is compact as [saved_rows, columns], sample after sample.
  [[nodiscard]] std::int64_t saved_gates(std::int64_t cell) const {
    return cell * saved_rows * gates();
  }
  [[nodiscard]] std::int64_t saved_cells(std::int64_t cell) const {
    return saved_gates(cells()) + (cell * saved_rows * hidden);
  }
  [[nodiscard]] std::int64_t saved_output(std::int64_t layer) const {
    return saved_cells(cells()) + (layer * saved_rows * outputs());
  }
  [[nodiscard]] std::int64_t saved_size() const { return saved_output(layers - 1); }

  std::int64_t steps, samples, inputs, hidden, width, saved_rows;
  int directions;
  std::int64_t layers;
  bool projects, drops;
};

}  // namespace dlops::core
