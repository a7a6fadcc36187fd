#pragma once

#include <dlops/dlops.hpp>
#include <span>
#include <vector>

#include "common/parameter.hpp"

namespace examples {

/// AdamW on clipped gradients. The ops keep no state, so the moments and the count live here.
class Optimizer {
 public:
  Optimizer(const dlops::Stream& stream, std::span<const Parameter> parameters, double weight_decay,
            double loss_scale = 1)
      : stream_(stream),
        weight_decay_(weight_decay),
        loss_scale_(loss_scale),
        step_(dlops::Tensor::zeros({}, dlops::DType::i64, stream)),
        learning_rate_(dlops::Tensor::zeros({}, dlops::DType::f64, stream)) {
    const auto new_moment = [&](const dlops::Dims& shape) {
      return moments_.emplace_back(dlops::Tensor::zeros(shape, dlops::DType::f32, stream)).view();
    };
    for (const auto& [value, gradient, master] : parameters) {
      gradients_.push_back(gradient);
      parameters_.push_back({.weight = value,
                             .gradient = gradient,
                             .exp_avg = new_moment(value.shape()),
                             .exp_avg_sq = new_moment(value.shape()),
                             .master_weight = master});
    }
  }

  /// The rate lies in a tensor, so that it can change between the replays of a captured `step`.
  void set_learning_rate(double rate) {
    dlops::run(stream_, dlops::Fill{.out = learning_rate_, .value = rate});
  }

  void step() {
    dlops::run(stream_, dlops::ClipGradNorm{
                            .gradients = gradients_, .max_norm = 1.0, .loss_scale = loss_scale_});
    dlops::run(stream_, dlops::AdamW{.parameters = parameters_,
                                     .step = step_,
                                     .learning_rate = learning_rate_,
                                     .weight_decay = weight_decay_,
                                     .loss_scale = loss_scale_,
                                     .skip_nonfinite = loss_scale_ != 1});
  }

  [[nodiscard]] const std::vector<dlops::AdamWParameter>& parameters() const { return parameters_; }
  [[nodiscard]] dlops::TensorView steps_taken() const { return step_; }

 private:
  dlops::Stream stream_;
  double weight_decay_;
  double loss_scale_;
  dlops::Tensor step_;
  dlops::Tensor learning_rate_;
  std::vector<dlops::Tensor> moments_;
  std::vector<dlops::TensorView> gradients_;
  std::vector<dlops::AdamWParameter> parameters_;
};

}  // namespace examples
