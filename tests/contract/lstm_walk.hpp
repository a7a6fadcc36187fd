#pragma once

// An LSTM one sequence at a time, for the contract and the reference. Each brings its Arithmetic:
// a `Real`, and the functions that are called on it below.

#include <algorithm>
#include <functional>

#include "contract/contract.hpp"
#include "contract/host.hpp"

namespace dlops::test {

template <class Arithmetic>
class LstmWalk {
 public:
  using Real = typename Arithmetic::Real;
  using Vector = std::vector<Real>;
  /// Takes the values of an output, in its row-major order.
  using Emit = std::function<void(const Gradient&, const Vector&)>;

  /// Computes the forward pass from the op's inputs alone.
  explicit LstmWalk(const LstmForward& op, const Arithmetic& arithmetic = {})
      : arithmetic_(arithmetic),
        op_(op),
        steps_(op.x.size(op.batch_first ? 1 : 0)),
        samples_(op.x.size(op.batch_first ? 0 : 1)),
        hidden_(op.weights[0].weight_hh.size(0) / 4),
        width_(op.weights[0].weight_hh.size(1)),
        directions_(op.bidirectional ? 2 : 1),
        projects_(op.weights[0].weight_hr.present()) {
    for (std::size_t layer = 0; layer < op.weights.size() / directions_; ++layer) {
      inputs_.push_back(layer == 0 ? table_of(op.x, op.x.size(2))
                                   : dropped(layer - 1, outputs_.back()));
      outputs_.push_back(zeros(directions_ * width_));
      for (int direction = 0; direction < directions_; ++direction) run_cell(layer, direction);
    }
  }

  void forward(const Emit& emit) const {
    emit(op_.y, in_callers_order(outputs_.back()));
    emit(op_.hn, hn_);
    emit(op_.cn, cn_);
    if (op_.saved == nullptr) return;
    Vector saved;
    for (const Cell& cell : cells_) append(saved, as_saved(cell.gates));
    for (const Cell& cell : cells_) append(saved, as_saved(cell.state));
    for (std::size_t layer = 0; layer + 1 < outputs_.size(); ++layer)
      append(saved, as_saved(outputs_[layer]));
    emit(op_.saved->memory, saved);
  }

  void backward(const LstmBackward& op, const Emit& emit) const {
    Table from_above = table_of(op.grad_y, directions_ * width_);
    Vector grad_h0(hn_.size());
    Vector grad_c0(cn_.size());
    for (std::size_t layer = outputs_.size(); layer-- > 0;) {
      const std::int64_t inputs = op_.weights[layer * directions_].weight_ih.size(1);
      Table grad_input = zeros(inputs);
      for (int direction = 0; direction < directions_; ++direction) {
        const std::size_t cell = (layer * directions_) + direction;
        const Flow flow = unroll(op, cell, from_above, grad_h0, grad_c0);
        const auto weight =
            columns_of(elements<Real>(op_.weights[cell].weight_ih), 4 * hidden_, inputs);
        for (std::size_t row = 0; row < grad_input.size(); ++row) {
          for (std::int64_t i = 0; i < inputs; ++i)
            grad_input[row][i] = grad_input[row][i] + arithmetic_.dot(flow.gates[row], weight[i]);
        }
        if (!op.grad_weights.empty())
          weight_gradients(op.grad_weights[cell], cells_[cell], inputs_[layer], flow, emit);
      }
      from_above = layer == 0 ? grad_input : dropped(layer - 1, grad_input);
    }
    emit(op.grad_x, in_callers_order(from_above));
    emit(op.grad_h0, grad_h0);
    emit(op.grad_c0, grad_c0);
  }

 private:
  /// Time-major rows, which are zeros in the padding.
  using Table = std::vector<Vector>;

  struct Cell {
    Table gates, state, earlier_state, earlier_output, unprojected;
  };

  /// Gradients of the gates' arguments and of the output.
  struct Flow {
    Table gates, output;
  };

  static void append(Vector& to, const Vector& more) {
    to.insert(to.end(), more.begin(), more.end());
  }

  static Vector flat(const Table& table) {
    Vector all;
    for (const Vector& row : table) append(all, row);
    return all;
  }

  /// A `max_total_length` is taken to be the exact sum of the lengths.
  [[nodiscard]] Vector as_saved(const Table& table) const {
    if (op_.max_total_length.value_or(steps_ * samples_) >= steps_ * samples_) return flat(table);
    Vector all;
    for (std::int64_t sample = 0; sample < samples_; ++sample) {
      for (const std::int64_t row : path(sample, 0)) append(all, table[row]);
    }
    return all;
  }

  /// Zeros if the view is absent.
  static Vector row_of(const ConstTensorView& view, std::int64_t row, std::int64_t columns) {
    Vector values(columns);
    for (std::int64_t i = 0; i < columns; ++i)
      values[i] = static_cast<float>(element_or(view, (row * columns) + i, 0));
    return values;
  }

  [[nodiscard]] Vector recurrent(const Vector& row, const Rows<Real>& weight,
                                 std::int64_t columns) const {
    Vector sums(columns);
    for (std::int64_t i = 0; i < columns; ++i) sums[i] = arithmetic_.recurrent_dot(row, weight[i]);
    return sums;
  }

  [[nodiscard]] Table zeros(std::int64_t columns) const {
    return Table(steps_ * samples_, Vector(columns));
  }

  /// A sample's time-major rows, in the order in which a direction computes them.
  [[nodiscard]] std::vector<std::int64_t> path(std::int64_t sample, std::size_t direction) const {
    std::vector<std::int64_t> rows(
        static_cast<std::size_t>(element_or(op_.lengths, sample, static_cast<double>(steps_))));
    for (std::size_t step = 0; step < rows.size(); ++step) rows[step] = (step * samples_) + sample;
    if (direction == 1) std::ranges::reverse(rows);
    return rows;
  }

  [[nodiscard]] std::int64_t callers_row(std::int64_t row) const {
    return op_.batch_first ? (row % samples_ * steps_) + (row / samples_) : row;
  }

  [[nodiscard]] Table table_of(const ConstTensorView& view, std::int64_t columns) const {
    Table table = zeros(columns);
    for (std::int64_t sample = 0; sample < samples_; ++sample) {
      for (const std::int64_t row : path(sample, 0))
        table[row] = row_of(view, callers_row(row), columns);
    }
    return table;
  }

  [[nodiscard]] Vector in_callers_order(const Table& table) const {
    Table moved(table.size());
    for (std::size_t row = 0; row < table.size(); ++row) moved[callers_row(row)] = table[row];
    return flat(moved);
  }

  [[nodiscard]] Table dropped(std::size_t layer, Table table) const {
    const Array shaped{{steps_, samples_, directions_ * width_}};
    Dropout mask{.x = shaped.view(),
                 .p = op_.dropout,
                 .key = op_.key,
                 .axes = DropoutAxes::step_sample,
                 .first_sample = op_.first_sample,
                 .first_step = op_.first_step};
    mask.key.layer += static_cast<std::uint32_t>(layer);
    const std::vector<bool> kept = contract::kept_elements(mask);
    const Real scale = contract::f32(1 / (1 - number(op_.dropout)));
    for (std::size_t i = 0; Vector & row : table) {
      for (Real& value : row) value = kept[i++] ? value * scale : Real{};
    }
    return table;
  }

  void run_cell(std::size_t layer, int direction) {
    const std::size_t index = cells_.size();
    const LstmWeights& own = op_.weights[index];
    const auto weight_ih =
        rows_of(elements<Real>(own.weight_ih), 4 * hidden_, own.weight_ih.size(1));
    const auto weight_hh = rows_of(elements<Real>(own.weight_hh), 4 * hidden_, width_);
    const auto weight_hr = rows_of(elements<Real>(own.weight_hr), projects_ ? width_ : 0, hidden_);
    const Vector bias_ih = row_of(own.bias_ih, 0, 4 * hidden_);
    const Vector bias_hh = row_of(own.bias_hh, 0, 4 * hidden_);
    Cell cell{zeros(4 * hidden_), zeros(hidden_), zeros(hidden_), zeros(width_), zeros(hidden_)};
    for (std::int64_t sample = 0; sample < samples_; ++sample) {
      Vector h = row_of(op_.h0, (index * samples_) + sample, width_);
      Vector c = row_of(op_.c0, (index * samples_) + sample, hidden_);
      for (const std::int64_t row : path(sample, direction)) {
        cell.earlier_output[row] = h;
        cell.earlier_state[row] = c;
        Vector& gates = cell.gates[row] = recurrent(h, weight_hh, 4 * hidden_);
        for (std::int64_t i = 0; i < 4 * hidden_; ++i) {
          const Real z = (arithmetic_.dot(inputs_[layer][row], weight_ih[i]) + bias_ih[i]) +
                         (gates[i] + bias_hh[i]);
          gates[i] = fade(i / hidden_ == 2 ? Arithmetic::tanh(z) : Arithmetic::sigmoid(z));
        }
        for (std::int64_t j = 0; j < hidden_; ++j) {
          c[j] = fade(fma(gates[hidden_ + j], c[j], gates[j] * gates[(2 * hidden_) + j]));
          cell.unprojected[row][j] = fade(gates[(3 * hidden_) + j] * Arithmetic::tanh(c[j]));
        }
        cell.state[row] = c;
        h = projects_ ? recurrent(cell.unprojected[row], weight_hr, width_) : cell.unprojected[row];
        for (Real& value : h) value = arithmetic_.output(value);
        std::ranges::copy(h, outputs_[layer][row].begin() + (direction * width_));
      }
      append(hn_, h);
      append(cn_, c);
    }
    cells_.push_back(std::move(cell));
  }

  /// Takes the gates unit by unit.
  [[nodiscard]] Vector woven(std::span<const Real> gates) const {
    Vector terms(gates.size());
    for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = gates[(i % 4 * hidden_) + (i / 4)];
    return terms;
  }

  Flow unroll(const LstmBackward& op, std::size_t index, const Table& from_above, Vector& grad_h0,
              Vector& grad_c0) const {
    const Cell& cell = cells_[index];
    const std::size_t direction = index % directions_;
    const LstmWeights& own = op_.weights[index];
    const auto by_column = columns_of(elements<Real>(own.weight_hh), 4 * hidden_, width_);
    Vector all_woven;
    for (std::int64_t j = 0; j < width_; ++j) append(all_woven, woven(by_column[j]));
    const auto weight_hh = rows_of(all_woven, width_, 4 * hidden_);
    const auto weight_hr =
        columns_of(elements<Real>(own.weight_hr), projects_ ? width_ : 0, hidden_);

    Flow flow{zeros(4 * hidden_), zeros(width_)};
    for (std::int64_t sample = 0; sample < samples_; ++sample) {
      const std::int64_t state_row = (index * samples_) + sample;
      Vector dh = row_of(op.grad_hn, state_row, width_);
      Vector dc = row_of(op.grad_cn, state_row, hidden_);
      for (const std::int64_t row : path(sample, 1 - direction)) {
        for (std::int64_t j = 0; j < width_; ++j)
          dh[j] = fade(from_above[row][(direction * width_) + j] + dh[j]);
        flow.output[row] = dh;
        unroll_step(cell, row, projects_ ? recurrent(dh, weight_hr, hidden_) : dh, dc,
                    flow.gates[row]);
        dh = recurrent(woven(flow.gates[row]), weight_hh, width_);
      }
      std::ranges::copy(dh, grad_h0.begin() + (state_row * width_));
      std::ranges::copy(dc, grad_c0.begin() + (state_row * hidden_));
    }
    return flow;
  }

  void unroll_step(const Cell& cell, std::int64_t row, const Vector& dm, Vector& dc,
                   Vector& dz) const {
    const Real one = 1.0F;
    for (std::int64_t j = 0; j < hidden_; ++j) {
      const Real i = cell.gates[row][j];
      const Real f = cell.gates[row][hidden_ + j];
      const Real g = cell.gates[row][(2 * hidden_) + j];
      const Real o = cell.gates[row][(3 * hidden_) + j];
      const Real t = Arithmetic::tanh(cell.state[row][j]);
      const Real d = fma(dm[j] * o, fma(-t, t, one), dc[j]);
      dz[j] = fade((d * g) * (i * (one - i)));
      dz[hidden_ + j] = fade((d * cell.earlier_state[row][j]) * (f * (one - f)));
      dz[(2 * hidden_) + j] = fade((d * i) * fma(-g, g, one));
      dz[(3 * hidden_) + j] = fade((dm[j] * t) * (o * (one - o)));
      dc[j] = fade(d * f);
    }
    for (Real& value : dz) value = arithmetic_.gate_gradient(value);
  }

  void weight_gradients(const LstmGradients& wanted, const Cell& cell, const Table& input,
                        const Flow& flow, const Emit& emit) const {
    const std::int64_t rows = steps_ * samples_;
    const auto products = [&](const Gradient& out, const Table& left, const Table& right) {
      if (!out.present()) return;
      Vector values(out.numel());
      for_each_product(out, columns_of(flat(left), rows, out.size(0)),
                       columns_of(flat(right), rows, out.size(1)),
                       [&](std::int64_t i, auto a, auto b) { values[i] = arithmetic_.dot(a, b); });
      emit(out, values);
    };
    products(wanted.weight_ih, flow.gates, input);
    products(wanted.weight_hh, flow.gates, cell.earlier_output);
    products(wanted.weight_hr, flow.output, cell.unprojected);
    const auto by_gate = columns_of(flat(flow.gates), rows, 4 * hidden_);
    Vector bias(4 * hidden_);
    for (std::int64_t i = 0; i < 4 * hidden_; ++i) bias[i] = Arithmetic::sum(by_gate[i]);
    emit(wanted.bias_ih, bias);
    emit(wanted.bias_hh, bias);
  }

  static Real fade(Real x) { return Arithmetic::fade(x); }
  static Real fma(Real a, Real b, Real c) { return Arithmetic::fma(a, b, c); }

  Arithmetic arithmetic_;
  LstmForward op_;
  std::int64_t steps_, samples_, hidden_, width_;
  int directions_;
  bool projects_;
  std::vector<Table> inputs_, outputs_;  ///< by layer
  std::vector<Cell> cells_;
  Vector hn_, cn_;
};

}  // namespace dlops::test
