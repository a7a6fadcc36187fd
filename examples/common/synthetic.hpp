#pragma once

#include <cstdint>
#include <dlops/dlops.hpp>
#include <vector>

#include "common/mlp.hpp"

namespace examples {

/// A regression that needs no files: a 64-256-256-1 ReLU network fits one seeded batch of 1024
/// samples, by SGD on the mean squared error.
class SyntheticTask {
 public:
  static constexpr std::int64_t batch = 1024;
  static constexpr std::int64_t features = 64;
  static constexpr std::int64_t hidden = 256;
  static constexpr double learning_rate = 0.01;

  SyntheticTask(const dlops::Stream& stream, std::uint64_t seed,
                dlops::DType dtype = dlops::DType::f32)
      : stream_(stream),
        model_(stream, {features, hidden, hidden, 1}, batch, seed, dtype),
        loss_scale_(loss_scale_for(dtype)),
        x_({batch, features}, dlops::DType::f32, stream),
        target_({batch, 1}, dlops::DType::f32, stream),
        loss_(dlops::Tensor::zeros({}, dlops::DType::f32, stream)) {
    if (loss_scale_ != 1) steps_taken_ = dlops::Tensor::zeros({}, dlops::DType::i64, stream);
    // The targets come from a random teacher, so that there is something to learn.
    const dlops::Tensor teacher{{1, features}, dlops::DType::f32, stream};
    dlops::run(stream, dlops::FillNormal{.out = x_, .key = {.seed = seed, .layer = 0}});
    dlops::run(stream, dlops::FillNormal{
                           .out = teacher, .stddev = 0.125, .key = {.seed = seed, .layer = 1}});
    dlops::run(
        stream,
        dlops::DenseForward{
            .x = x_, .weight = teacher, .y = target_, .activation = dlops::Activation::tanh});
    for (const auto& [value, gradient, master] : model_.parameters()) {
      parameters_.push_back({.weight = value, .gradient = gradient, .master_weight = master});
    }
  }

  /// It only runs ops, and so can be captured in a graph.
  void step() {
    const dlops::ConstTensorView prediction = model_.forward(x_);
    dlops::run(stream_, dlops::MseLoss{.input = prediction,
                                       .target = target_,
                                       .loss = loss_,
                                       .grad_input = model_.grad_output(),
                                       .loss_scale = loss_scale_});
    model_.backward();
    dlops::run(stream_, dlops::Sgd{.parameters = parameters_,
                                   .step = steps_taken_,
                                   .learning_rate = learning_rate,
                                   .loss_scale = loss_scale_,
                                   .skip_nonfinite = loss_scale_ != 1});
  }

  /// The last step's loss.
  [[nodiscard]] dlops::Future<float> loss() const {
    return dlops::item_async<float>(stream_, loss_);
  }

  [[nodiscard]] const Mlp& model() const { return model_; }
  /// Present only where steps may be skipped.
  [[nodiscard]] dlops::TensorView steps_taken() const { return steps_taken_; }

 private:
  dlops::Stream stream_;
  Mlp model_;
  double loss_scale_;
  dlops::Tensor x_;
  dlops::Tensor target_;
  dlops::Tensor loss_;
  dlops::Tensor steps_taken_;
  std::vector<dlops::SgdParameter> parameters_;
};

}  // namespace examples
