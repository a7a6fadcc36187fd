#pragma once

#include "dlops/ops/loss.hpp"
#include "numerics/elementary.hpp"
#include "numerics/lines.hpp"
#include "numerics/scalar.hpp"

namespace dlops::numerics {

/// How a loss's terms are reduced, and how their gradients are scaled.
struct LossReduction {
  FloatAddress<AnyFloat> loss;             ///< null if not wanted
  FloatAddress<const AnyFloat> grad_loss;  ///< null for ones
  Scalar divisor;                          ///< D, unless the loss has to work it out
  Scalar loss_scale;
  bool reduces;

  [[nodiscard]] DLOPS_SHARED bool wants_total() const { return reduces && loss != nullptr; }
  [[nodiscard]] DLOPS_SHARED bool upstream_varies() const {
    return !reduces && grad_loss != nullptr;
  }

  [[nodiscard]] DLOPS_SHARED float given_divisor() const {
    return static_cast<float>(read(divisor));
  }

  [[nodiscard]] DLOPS_SHARED float scale(float sum_divisor) const {
    return static_cast<float>(read(loss_scale)) / sum_divisor;
  }

  [[nodiscard]] DLOPS_SHARED float upstream(std::int64_t term) const {
    return grad_loss == nullptr ? 1.0F : grad_loss[reduces ? 0 : term];
  }
};

/// MseLoss on packed arrays.
struct MseProblem {
  std::int64_t size;
  FloatAddress<const AnyFloat> input, target;
  MixedSink grad_input, grad_target;
  LossReduction reduction;
};

DLOPS_SHARED float squared_error(float difference) { return difference * difference; }

DLOPS_SHARED float squared_error_gradient(float difference, float g) {
  return (2.0F * g) * difference;
}

DLOPS_SHARED float class_loss(float share, float of_surprise) {
  return share == 0.0F ? 0.0F : share * of_surprise;
}

/// What the losses over classes share.
struct ClassTargets {
  std::int64_t rows;
  std::int64_t classes;
  const void* labels;         ///< packed
  const float* class_weight;  ///< null for ones
  LossReduction reduction;
  std::int64_t ignore_index;
  bool has_labels;
  bool wide_labels;
  /// Whether D is the sum of the labels' weights.
  bool divides_by_weights;

  [[nodiscard]] DLOPS_SHARED std::int64_t label(std::int64_t row) const {
    return wide_labels ? static_cast<const std::int64_t*>(labels)[row]
                       : static_cast<const std::int32_t*>(labels)[row];
  }
  [[nodiscard]] DLOPS_SHARED bool counts(std::int64_t value) const {
    return value != ignore_index && value >= 0 && value < classes;
  }
  [[nodiscard]] DLOPS_SHARED bool is_bad(std::int64_t value) const {
    return value != ignore_index && !counts(value);
  }
  [[nodiscard]] DLOPS_SHARED float weight(std::int64_t of_class) const {
    return class_weight == nullptr ? 1.0F : class_weight[of_class];
  }
  /// A row's term of the mean's divisor.
  [[nodiscard]] DLOPS_SHARED float label_weight(std::int64_t value) const {
    return counts(value) ? weight(value) : 0.0F;
  }
  /// A row's term of an NllLoss.
  [[nodiscard]] DLOPS_SHARED float picked_term(const InputLines& input, std::int64_t row) const {
    const std::int64_t value = label(row);
    if (!counts(value)) return 0;
    return class_loss(weight(value), -input.line(row)[input.steps.offset(value)]) + 0.0F;
  }
};

/// CrossEntropy on packed rows of `classes` logits.
struct CrossEntropyProblem : ClassTargets {
  FloatAddress<const AnyFloat> logits;
  FloatAddress<const AnyFloat> probabilities;  ///< null if the target is `labels`
  MixedSink grad_logits, grad_target;
  float keep;
  float spread;

  [[nodiscard]] DLOPS_SHARED bool wants_gradient() const {
    return grad_logits.data != nullptr || grad_target.data != nullptr;
  }
  /// Whether only the label's class has a share, so that the trees over shares have one term.
  [[nodiscard]] DLOPS_SHARED bool is_one_hot() const { return has_labels && spread == 0.0F; }

  /// q of docs/numerics.md.
  [[nodiscard]] DLOPS_SHARED float share(float probability, float of_weight) const {
    const float smoothed = fma(probability, keep, spread);
    return smoothed == 0.0F ? 0.0F : of_weight * smoothed;
  }
  [[nodiscard]] DLOPS_SHARED float target_gradient(float g, float of_weight, float surprise) const {
    return (g * (of_weight * keep)) * surprise;
  }
};

DLOPS_SHARED float larger_logit(float so_far, float logit) {
  return logit > so_far ? logit : so_far;
}

struct LargerLogit {
  DLOPS_SHARED float operator()(float so_far, float logit) const {
    return larger_logit(so_far, logit);
  }
};

/// A class's probability over the likeliest one's.
DLOPS_SHARED float odds(float logit, float largest) { return moderate_exp(logit - largest); }

/// n of docs/numerics.md: minus the log of a class's probability.
DLOPS_SHARED float surprise(float logit, float largest, float log_sum) {
  return log_sum - (logit - largest);
}

DLOPS_SHARED float logit_gradient(float g, float exponential, float shares_over_sum, float share) {
  return flush(g * fma(exponential, shares_over_sum, -share));
}

/// NllLoss, with a line of classes for each row.
struct NllProblem : ClassTargets {
  InputLines input;
  OutputLines grad_input;
  LineShape gradient_shape;  ///< its lines are empty if no gradient is wanted

  /// At the row's label. It is +0 at every other class.
  [[nodiscard]] DLOPS_SHARED float gradient(std::int64_t row, float scale) const {
    const std::int64_t value = label(row);
    return counts(value) ? flush((reduction.upstream(row) * scale) * -weight(value)) : 0.0F;
  }
};

}  // namespace dlops::numerics
