#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "support/stage.hpp"

namespace dlops::test {

struct LstmShape {
  std::int64_t steps, samples, inputs, hidden;
  int layers = 1;
  std::int64_t projection = 0;
  bool bidirectional = false;
  bool batch_first = false;

  [[nodiscard]] int directions() const { return bidirectional ? 2 : 1; }
  [[nodiscard]] int cells() const { return layers * directions(); }
  [[nodiscard]] std::int64_t width() const { return projection > 0 ? projection : hidden; }
  [[nodiscard]] Dims sequence(std::int64_t columns) const {
    return batch_first ? Dims{samples, steps, columns} : Dims{steps, samples, columns};
  }
  [[nodiscard]] Dims x() const { return sequence(inputs); }
  [[nodiscard]] Dims y() const { return sequence(directions() * width()); }
  [[nodiscard]] Dims h() const { return {cells(), samples, width()}; }
  [[nodiscard]] Dims c() const { return {cells(), samples, hidden}; }
  /// In the order of LstmWeights, with a projection only if there is one.
  [[nodiscard]] std::vector<Dims> weights(int cell) const;
};

inline constexpr std::array lstm_weight_fields{&LstmWeights::weight_ih, &LstmWeights::weight_hh,
                                               &LstmWeights::bias_ih, &LstmWeights::bias_hh,
                                               &LstmWeights::weight_hr};
inline constexpr std::array lstm_gradient_fields{
    &LstmGradients::weight_ih, &LstmGradients::weight_hh, &LstmGradients::bias_ih,
    &LstmGradients::bias_hh, &LstmGradients::weight_hr};

/// An LSTM's inputs on the host, from which its calls are staged.
struct LstmProblem {
  /// Gives values of at most this size.
  using Draw = std::function<Array(const Dims&, double bound)>;

  /// With both biases and initial states, and without lengths or dropout.
  LstmProblem(const LstmShape& sizes, const Draw& draw);
  LstmProblem(const LstmShape& sizes, Rng& rng);

  /// Also fills the padding of `x` with NaN.
  void set_lengths(const Array& values);
  /// Sets `max_total_length` to the sum of the lengths, and this much more.
  void bound_total_length(std::int64_t slack = 0);
  /// `values` is shaped as `x` or `y`.
  [[nodiscard]] Array with_nan_padding(Array values) const;

  LstmForward inputs_on(Stage& stage) const;
  /// With every output, but not saved.
  LstmForward forward_on(Stage& stage) const;
  /// As it is after a saved pass on the CPU: its `y` and saved state are staged as inputs.
  LstmForward finished_on(Stage& stage) const;
  /// With every gradient, from upstream gradients that depend only on the shapes and the seed.
  LstmBackward backward_on(Stage& stage, const LstmForward& forward, std::uint64_t seed = 1) const;

  LstmShape shape;
  Array x;
  std::vector<std::vector<std::optional<Array>>> weights;  ///< by cell, then as in LstmWeights
  std::optional<Array> h0, c0, lengths;
  /// Its numbers only: `dropout`, `key`, `first_sample`, `first_step` and `max_total_length`.
  LstmForward options;
};

/// The same op, with an output for its saved state.
LstmForward saving(Stage& stage, LstmForward op);

}  // namespace dlops::test
