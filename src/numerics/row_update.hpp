#pragma once

#include "numerics/optimizer.hpp"
#include "numerics/strided.hpp"

namespace dlops::numerics {

/// In the order of RowUpdate::optimizer.
enum class RowOptimizer : std::uint8_t { sgd, adagrad, adam };

/// SparseAdam is AdamW without decay, and with both corrections in the step size. The other two
/// need a part of its factors. Adagrad's sum is the second moment.
struct RowRule {
  AdamWRule factors;

  DLOPS_SHARED void operator()(RowOptimizer optimizer, ParameterElement& element,
                               float gradient) const {
    if (optimizer == RowOptimizer::adam) {
      factors(element, gradient, false);
      return;
    }
    float change = gradient * factors.unscale;
    if (optimizer == RowOptimizer::adagrad)
      change = adagrad_change(change, element.second_moment, factors.eps);
    element.weight = fma(-factors.step_size, change, element.weight);
  }
};

/// The arrays that an optimizer lacks are null.
struct RowState {
  Rows<AnyFloat> weight;
  Rows<float> first_moment, second_moment;
  RowOptimizer optimizer;
  Rows<float> master;
};

struct RowSettings {
  Scalar learning_rate, beta1, beta2, eps, loss_scale;
  double lr_decay;
  bool maximize;

  /// What an optimizer lacks is 0, and then drops out of the step size exactly.
  [[nodiscard]] DLOPS_SHARED RowRule rule(std::int64_t steps_taken) const {
    const std::uint64_t step = static_cast<std::uint64_t>(steps_taken) + 1;
    const double first = read(beta1);
    const double second = read(beta2);
    const double rate = decayed_rate(learning_rate, lr_decay, steps_taken);
    const double step_size =
        rate * __builtin_sqrt(1.0 - power(second, step)) / (1.0 - power(first, step));
    return {{.unscale = gradient_factor(loss_scale, maximize),
             .beta1 = static_cast<float>(first),
             .rest1 = static_cast<float>(1.0 - first),
             .beta2 = static_cast<float>(second),
             .rest2 = static_cast<float>(1.0 - second),
             .root_correction = 1.0F,
             .eps = static_cast<float>(read(eps)),
             .step_size = static_cast<float>(step_size),
             .shrink = 1.0F}};
  }
};

}  // namespace dlops::numerics
