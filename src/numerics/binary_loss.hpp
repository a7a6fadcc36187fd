#pragma once

#include "numerics/loss.hpp"

namespace dlops::numerics {

/// BceWithLogits. The weights are broadcast, and ones if absent.
struct BceProblem {
  std::int64_t size;
  FlatInput logits, target, weight, pos_weight;
  FlatOutput grad_logits, grad_target;
  LossReduction reduction;
};

/// The less likely outcome's probability over the other's.
DLOPS_SHARED float lesser_odds(float logit) { return moderate_exp(-abs(logit)); }

/// One element. Each outcome has a term of its own, so that nothing cancels in the loss, and one
/// that has no share drops out even if its surprise is infinite.
struct BinaryTerm {
  float logit, odds, target, weight, pos_weight;

  [[nodiscard]] DLOPS_SHARED float negative_share() const { return weight * (1.0F - target); }
  [[nodiscard]] DLOPS_SHARED float positive_share() const { return weight * (pos_weight * target); }

  [[nodiscard]] DLOPS_SHARED float loss() const {
    const float least = log1p(odds);
    const float most = least + abs(logit);
    return flush(class_loss(negative_share(), logit < 0.0F ? least : most) +
                 class_loss(positive_share(), logit < 0.0F ? most : least));
  }

  [[nodiscard]] DLOPS_SHARED float logit_gradient(float g) const {
    const float larger = moderate_quotient(1.0F, 1.0F + odds);
    const float smaller = odds * larger;
    return flush(g * fma(negative_share(), logit < 0.0F ? smaller : larger,
                         -(positive_share() * (logit < 0.0F ? larger : smaller))));
  }

  [[nodiscard]] DLOPS_SHARED float target_gradient(float g) const {
    const float linear = logit < 0.0F ? class_loss(pos_weight, logit) : logit;
    return flush(g * class_loss(weight, fma(pos_weight - 1.0F, log1p(odds), -linear)));
  }
};

}  // namespace dlops::numerics
