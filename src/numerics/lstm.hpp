#pragma once

// What an LSTM is lowered to, besides matrix products and dropout.

#include "core/bad_index.hpp"
#include "numerics/lstm_cell.hpp"
#include "numerics/product.hpp"
#include "numerics/strided.hpp"

namespace dlops::numerics {

/// A row for each step of each sample.
template <class T>
struct Sequence {
  T* data = nullptr;
  std::int64_t step_stride = 0;
  std::int64_t sample_stride = 0;
  std::int64_t column_stride = 1;

  [[nodiscard]] DLOPS_SHARED T* at(std::int64_t step, std::int64_t sample) const {
    return data + (step * step_stride) + (sample * sample_stride);
  }
  /// Null if the sequence is.
  [[nodiscard]] DLOPS_SHARED T* row(std::int64_t step, std::int64_t sample) const {
    return data == nullptr ? nullptr : at(step, sample);
  }

  template <std::same_as<const T> Const>
  DLOPS_SHARED operator Sequence<Const>() const {
    return {data, step_stride, sample_stride, column_stride};
  }
};

/// Which steps of a batch are real.
struct Batch {
  std::int64_t steps = 0;
  std::int64_t samples = 0;
  const std::int64_t* lengths = nullptr;  ///< checked; null if every step is real
  /// Only if the saved state is compact: the sum of the lengths before each sample's. A saved
  /// sequence then has one sample's steps after another's, and a sample stride of 0.
  const std::int64_t* starts = nullptr;

  [[nodiscard]] DLOPS_SHARED std::int64_t rows() const { return steps * samples; }
  [[nodiscard]] DLOPS_SHARED std::int64_t length(std::int64_t sample) const {
    return lengths == nullptr ? steps : lengths[sample];
  }
  [[nodiscard]] DLOPS_SHARED bool has(std::int64_t step, std::int64_t sample) const {
    return step >= 0 && step < length(sample);
  }
  /// A sample's row at `step`, or else its row of `outside`, whose steps are all one.
  [[nodiscard]] DLOPS_SHARED const float* row_or(const Sequence<const float>& inside,
                                                 const Sequence<const float>& outside,
                                                 std::int64_t step, std::int64_t sample) const {
    return has(step, sample) ? inside.row(step, sample) : outside.row(0, sample);
  }

  [[nodiscard]] DLOPS_SHARED bool is_compact() const { return starts != nullptr; }
  [[nodiscard]] DLOPS_SHARED std::int64_t start(std::int64_t sample) const {
    return is_compact() ? starts[sample] : 0;
  }
  /// A row of a saved sequence. A compact one has none in the padding.
  template <class T>
  [[nodiscard]] DLOPS_SHARED T* saved_row(const Sequence<T>& saved, std::int64_t step,
                                          std::int64_t sample) const {
    return saved.at(start(sample) + step, sample);
  }
  [[nodiscard]] DLOPS_SHARED const float* saved_row_or(const Sequence<const float>& saved,
                                                       const Sequence<const float>& outside,
                                                       std::int64_t step,
                                                       std::int64_t sample) const {
    return has(step, sample) ? saved_row(saved, step, sample) : outside.row(0, sample);
  }
};

/// The caller's lengths, to be checked and copied.
struct LengthCheck {
  Integers lengths;
  std::int64_t samples;
  std::int64_t steps;
  const core::IndexNames* names;
  std::int64_t* checked;
  std::int64_t* starts;  ///< null unless the saved state is compact
  std::int64_t max_total;

  [[nodiscard]] DLOPS_SHARED bool is_bad(std::int64_t length) const {
    return length < 0 || length > steps;
  }
  /// `start` is the sum of the earlier lengths. A sample that is refused is given no step.
  [[nodiscard]] DLOPS_SHARED bool admit(std::uint32_t sample, std::int64_t length,
                                        std::int64_t start) const {
    const bool fits = !is_bad(length) && (starts == nullptr || start + length <= max_total);
    checked[sample] = fits ? length : 0;
    if (starts != nullptr) starts[sample] = fits ? start : 0;
    return fits;
  }
  [[nodiscard]] DLOPS_SHARED core::BadIndex finding(std::uint32_t sample) const {
    const std::int64_t length = lengths[sample];
    if (is_bad(length)) return {names, sample, length, steps, core::BadIndex::Kind::length};
    return {names, sample, length, max_total, core::BadIndex::Kind::total_length};
  }
};

/// Copies rows between any strides, with zeros for the padding.
struct RowMove {
  /// Which side, if any, is a sequence of a compact saved state. Such a move has no `shift`.
  enum class Compact : std::uint8_t { neither, from, to };

  Batch batch;
  std::int64_t columns;
  Sequence<const float> from;
  Sequence<float> to;
  bool accumulate = false;
  /// A step gets the row this many steps on, or past either end that of `outside`, which is packed.
  int shift = 0;
  Sequence<const float> outside{};
  Compact compact = Compact::neither;

  struct Source {
    const float* data;  ///< null for zeros
    std::int64_t stride;
  };

  [[nodiscard]] DLOPS_SHARED Source source(std::int64_t step, std::int64_t sample) const {
    if (!batch.has(step, sample)) return {nullptr, 0};
    if (compact == Compact::from) return {batch.saved_row(from, step, sample), 1};
    return {batch.row_or(from, outside, step + shift, sample),
            batch.has(step + shift, sample) ? from.column_stride : 1};
  }
  /// Null if there is no such row.
  [[nodiscard]] DLOPS_SHARED float* target(std::int64_t step, std::int64_t sample) const {
    if (compact != Compact::to) return to.at(step, sample);
    return batch.has(step, sample) ? batch.saved_row(to, step, sample) : nullptr;
  }
};

/// The weights of a product that every step has.
struct StepWeights {
  enum class Order : std::uint8_t {
    plain,
    gate_columns,  ///< the columns are gates, and a unit needs all four of its own at once
    gate_terms,    ///< the terms are gates, and are taken unit by unit
  };

  Matrix<const float> matrix;  ///< (column, term)
  std::int64_t columns;
  int terms;
  Order order;

  /// With gates counted unit by unit, and 0 past the matrix.
  [[nodiscard]] DLOPS_SHARED float or_zero(int column, int term) const {
    const auto gate_by_gate = [](int index, std::int64_t count) {
      return (index % gate_count * (count / gate_count)) + (index / gate_count);
    };
    if (column >= columns || term >= terms) return 0;
    return matrix(order == Order::gate_columns ? gate_by_gate(column, columns) : column,
                  order == Order::gate_terms ? gate_by_gate(term, terms) : term);
  }
};

/// One layer's passes over the steps. Every row here has adjacent columns, and a state is a
/// sequence of one step. Absent inputs are zeros, and absent outputs are not wanted.
template <class Direction>
struct Recurrence {
  Batch batch;
  std::int64_t hidden;
  std::int64_t width;
  bool projects;
  DType output_dtype;  ///< to which each step's output is rounded
  DType factors;       ///< f32, unless the products are a GPU's tensor cores'
  int direction_count;
  Direction directions[2];

  /// A step's first product is with `weight_hh`, and its second with `weight_hr`.
  [[nodiscard]] int products() const { return projects ? 2 : 1; }

  /// What to add to a step to get the one that is computed before it.
  static DLOPS_SHARED int earlier(int direction) { return direction == 0 ? -1 : 1; }
  /// The step that a direction computes at its turn.
  [[nodiscard]] DLOPS_SHARED std::int64_t step_at(std::int64_t turn, int direction) const {
    return direction == 0 ? turn : batch.steps - 1 - turn;
  }
  /// These two are no step of a sample that has none.
  [[nodiscard]] DLOPS_SHARED std::int64_t first_step(std::int64_t sample, int direction) const {
    return direction == 0 ? 0 : batch.length(sample) - 1;
  }
  [[nodiscard]] DLOPS_SHARED std::int64_t last_step(std::int64_t sample, int direction) const {
    return first_step(sample, 1 - direction);
  }
};

struct ForwardDirection {
  Matrix<const float> weight_hh, weight_hr;
  Matrix<const float> bias_hh;  ///< one row
  Sequence<const float> h0, c0;
  Sequence<const float> from_input;  ///< the input's part of each gate's argument
  /// A saved sequence, and the same memory as `from_input` unless that is compact.
  Sequence<float> gates;
  /// A saved sequence too. Unless the pass is saved, all steps share one row.
  Sequence<float> cells;
  Sequence<float> y;
  Sequence<float> hn, cn;
};

/// It writes zeros to the padding of `y`, and if it saves to any that `gates` and `cells` have.
struct ForwardRecurrence : Recurrence<ForwardDirection> {
  bool saves;

  [[nodiscard]] DLOPS_SHARED bool saves_step(bool is_real) const {
    return saves && (is_real || !batch.is_compact());
  }
  DLOPS_SHARED void save(const ForwardDirection& own, std::int64_t step, std::int64_t sample,
                         std::int64_t unit, bool is_real, const Gates& gates, float cell) const {
    if (!saves_step(is_real)) return;
    const std::int64_t place = batch.start(sample) + step;
    own.cells.at(place, sample)[unit] = is_real ? cell : 0.0F;
    (is_real ? gates : Gates{}).store(own.gates.at(place, sample) + unit, hidden);
  }

  [[nodiscard]] StepWeights weights(int product, int direction) const {
    const ForwardDirection& own = directions[direction];
    if (product == 1)
      return {own.weight_hr, width, static_cast<int>(hidden), StepWeights::Order::plain};
    return {own.weight_hh, gate_count * hidden, static_cast<int>(width),
            StepWeights::Order::gate_columns};
  }
};

struct BackwardDirection {
  Matrix<const float> weight_hh, weight_hr;
  Sequence<const float> c0;
  Sequence<const float> gates, cells;  ///< saved sequences
  Sequence<const float> grad_y, grad_hn, grad_cn;
  Sequence<float> grad_gates;                 ///< of their arguments
  Sequence<std::uint16_t> narrow_grad_gates;  ///< instead, if the factors are f16 or bf16
  /// With a projection: its input, and the gradient of its output.
  Sequence<float> unprojected, grad_projected;
  Sequence<float> grad_h0, grad_c0;
};

/// It writes zeros to the padding of every sequence that it fills.
struct BackwardRecurrence : Recurrence<BackwardDirection> {
  bool accumulates_h0, accumulates_c0;

  /// Those of the two that are wanted, without a projection.
  DLOPS_SHARED void put_state_gradients(const BackwardDirection& own, std::int64_t sample,
                                        std::int64_t unit, float grad_h0, float grad_c0) const {
    const GradientSink h0{own.grad_h0.row(0, sample), accumulates_h0};
    const GradientSink c0{own.grad_c0.row(0, sample), accumulates_c0};
    if (h0.data != nullptr) h0.put(unit, grad_h0);
    if (c0.data != nullptr) c0.put(unit, grad_c0);
  }

  [[nodiscard]] StepWeights weights(int product, int direction) const {
    const BackwardDirection& own = directions[direction];
    if (product == 1)
      return {own.weight_hr.transposed(), hidden, static_cast<int>(width),
              StepWeights::Order::plain};
    return {own.weight_hh.transposed(), width, static_cast<int>(gate_count * hidden),
            StepWeights::Order::gate_terms};
  }
};

}  // namespace dlops::numerics
