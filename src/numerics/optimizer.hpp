#pragma once

#include "dlops/ops/clip.hpp"
#include "dlops/ops/optimizer.hpp"
#include "numerics/scalar.hpp"

namespace dlops::numerics {

/// One element of a Parameter.
struct ParameterElement {
  float weight, first_moment, second_moment, max_second_moment;
};

/// What all optimizers do around their rule. The pointers may be null.
struct StepControl {
  std::int64_t* step;
  std::int32_t* skipped;
  bool skip_nonfinite;

  [[nodiscard]] DLOPS_SHARED std::int64_t steps_taken() const {
    return step == nullptr ? 0 : *step;
  }

  DLOPS_SHARED void conclude(bool was_skipped) const {
    if (step != nullptr && !was_skipped) ++*step;
    if (skipped != nullptr) *skipped = was_skipped ? 1 : 0;
  }
};

DLOPS_SHARED float gradient_factor(const Scalar& loss_scale, bool maximize) {
  return static_cast<float>((maximize ? -1.0 : 1.0) / read(loss_scale));
}

DLOPS_SHARED float with_decay(float gradient, float weight_decay, float weight) {
  return weight_decay == 0.0F ? gradient : fma(weight_decay, weight, gradient);
}

struct SgdRule {
  float unscale, weight_decay, momentum, undampened, learning_rate;
  bool nesterov;

  /// `optional_state` says whether the parameter has a momentum buffer.
  DLOPS_SHARED void operator()(ParameterElement& element, float gradient,
                               bool optional_state) const {
    float change = with_decay(gradient * unscale, weight_decay, element.weight);
    if (optional_state) {
      const float buffer = flush(fma(momentum, element.first_moment, undampened * change));
      const float with_momentum = nesterov ? fma(momentum, buffer, change) : buffer;
      element.first_moment = momentum == 0.0F ? element.first_moment : buffer;
      change = momentum == 0.0F ? change : with_momentum;
    }
    element.weight = fma(-learning_rate, change, element.weight);
  }
};

struct SgdSettings {
  static constexpr bool has_moments = false;
  Scalar learning_rate, momentum, weight_decay, loss_scale;
  double dampening;
  bool nesterov, maximize;

  [[nodiscard]] DLOPS_SHARED SgdRule rule(std::int64_t steps_taken) const {
    return {gradient_factor(loss_scale, maximize),
            static_cast<float>(read(weight_decay)),
            static_cast<float>(read(momentum)),
            steps_taken == 0 ? 1.0F : static_cast<float>(1.0 - dampening),
            static_cast<float>(read(learning_rate)),
            nesterov};
  }
};

struct AdamWRule {
  float unscale, beta1, rest1, beta2, rest2, root_correction, eps, step_size, shrink;

  /// `optional_state` says whether the parameter uses AMSGrad.
  DLOPS_SHARED void operator()(ParameterElement& element, float gradient,
                               bool optional_state) const {
    const float unscaled = gradient * unscale;
    element.first_moment = flush(fma(beta1, element.first_moment, rest1 * unscaled));
    element.second_moment = flush(fma(beta2, element.second_moment, (rest2 * unscaled) * unscaled));
    float variance = element.second_moment;
    if (optional_state) {
      variance = max_keeping_nan(element.max_second_moment, variance);
      element.max_second_moment = variance;
    }
    // A flushed variance counts as the most that it can have been, or a tiny eps would let the
    // step explode.
    const float denominator =
        fma(sqrt(variance < flush_limit ? flush_limit : variance), root_correction, eps);
    element.weight = fma(-step_size, element.first_moment / denominator, element.weight * shrink);
  }
};

DLOPS_SHARED double power(double base, std::uint64_t exponent) {
  double result = 1;
  for (; exponent != 0; exponent >>= 1) {
    if ((exponent & 1) != 0) result *= base;
    base *= base;
  }
  return result;
}

struct AdamWSettings {
  static constexpr bool has_moments = true;
  Scalar learning_rate, beta1, beta2, eps, weight_decay, loss_scale;
  bool maximize;

  [[nodiscard]] DLOPS_SHARED AdamWRule rule(std::int64_t steps_taken) const {
    const std::uint64_t step = static_cast<std::uint64_t>(steps_taken) + 1;
    const double rate = read(learning_rate);
    const double first = read(beta1);
    const double second = read(beta2);
    return {gradient_factor(loss_scale, maximize),
            static_cast<float>(first),
            static_cast<float>(1.0 - first),
            static_cast<float>(second),
            static_cast<float>(1.0 - second),
            static_cast<float>(1.0 / __builtin_sqrt(1.0 - power(second, step))),
            static_cast<float>(read(eps)),
            static_cast<float>(rate / (1.0 - power(first, step))),
            static_cast<float>(1.0 - (rate * read(weight_decay)))};
  }
};

/// Adds a gradient's square to `sum`, and returns the gradient over the root of that.
DLOPS_SHARED float adagrad_change(float gradient, float& sum, float eps) {
  sum = flush(fma(gradient, gradient, sum));
  return gradient / (sqrt(sum < flush_limit ? flush_limit : sum) + eps);
}

DLOPS_SHARED double decayed_rate(const Scalar& learning_rate, double lr_decay,
                                 std::int64_t steps_taken) {
  return read(learning_rate) / (1.0 + (static_cast<double>(steps_taken) * lr_decay));
}

/// Its sum takes the place of a momentum buffer, which every parameter then has.
struct AdagradRule {
  float unscale, weight_decay, eps, step_size;

  DLOPS_SHARED void operator()(ParameterElement& element, float gradient,
                               bool /*optional_state*/) const {
    const float decayed = with_decay(gradient * unscale, weight_decay, element.weight);
    element.weight =
        fma(-step_size, adagrad_change(decayed, element.first_moment, eps), element.weight);
  }
};

struct AdagradSettings {
  static constexpr bool has_moments = false;
  Scalar learning_rate, eps, weight_decay, loss_scale;
  double lr_decay;
  bool maximize;

  [[nodiscard]] DLOPS_SHARED AdagradRule rule(std::int64_t steps_taken) const {
    return {gradient_factor(loss_scale, maximize), static_cast<float>(read(weight_decay)),
            static_cast<float>(read(eps)),
            static_cast<float>(decayed_rate(learning_rate, lr_decay, steps_taken))};
  }
};

/// Squares are exact in double, and cannot overflow or vanish there.
DLOPS_SHARED double norm_term(Norm type, float gradient) {
  const double size = abs(gradient);
  return type == Norm::l2 ? size * size : size;
}

struct ClipSettings {
  Scalar max_norm, loss_scale;
  float* norm;  ///< may be null
  Norm type;

  /// Stores the norm, and returns what to multiply the gradients by.
  [[nodiscard]] DLOPS_SHARED float conclude(double total) const {
    const double value = (type == Norm::l2 ? __builtin_sqrt(total) : total) / read(loss_scale);
    if (norm != nullptr) *norm = static_cast<float>(value);
    const auto factor = static_cast<float>(read(max_norm) / (value + 1e-6));
    return value < static_cast<double>(infinity) && factor < 1.0F ? factor : 1.0F;
  }
};

inline SgdSettings settings_of(const Sgd& op) {
  return {op.learning_rate, op.momentum, op.weight_decay, op.loss_scale,
          op.dampening,     op.nesterov, op.maximize};
}

inline AdamWSettings settings_of(const AdamW& op) {
  return {op.learning_rate, op.beta1,      op.beta2,   op.eps,
          op.weight_decay,  op.loss_scale, op.maximize};
}

inline AdagradSettings settings_of(const Adagrad& op) {
  return {op.learning_rate, op.eps, op.weight_decay, op.loss_scale, op.lr_decay, op.maximize};
}

inline ClipSettings settings_of(const ClipGradNorm& op) {
  return {op.max_norm, op.loss_scale, op.norm.data<float>(), op.norm_type};
}

template <class Optimizer>
StepControl control_of(const Optimizer& op) {
  return {op.step.template data<std::int64_t>(), op.skipped.template data<std::int32_t>(),
          op.skip_nonfinite};
}

}  // namespace dlops::numerics
