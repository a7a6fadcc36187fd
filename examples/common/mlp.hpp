#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <dlops/dlops.hpp>
#include <utility>
#include <vector>

#include "common/parameter.hpp"

namespace examples {

/// The dropout of one training step. The default drops nothing.
struct DropoutPlan {
  double p = 0;
  dlops::Counter step{};  ///< Picks the masks. In a graph it must be a view, or they never change.
};

/// Dense layers with ReLU, and optionally dropout, between them. It owns every tensor that a step
/// needs, so `forward` and `backward` allocate nothing and, on a GPU, only enqueue.
class Mlp {
 public:
  /// `widths` runs from the input to the output. A batch has up to `max_batch` rows. The input and
  /// the output are f32, and all between them has `dtype`.
  Mlp(const dlops::Stream& stream, const std::vector<std::int64_t>& widths, std::int64_t max_batch,
      std::uint64_t seed, dlops::DType dtype = dlops::DType::f32)
      : stream_(stream), seed_(seed) {
    if (dlops::is_narrow(dtype)) narrow_x_ = {{max_batch, widths.front()}, dtype, stream};
    for (std::uint32_t index = 0; index + 1 < widths.size(); ++index) {
      const std::int64_t in = widths[index];
      const std::int64_t out = widths[index + 1];
      const bool hidden = index + 2 < widths.size();
      Layer layer{.weight = new_parameter(stream, {out, in}, dtype, tensors_),
                  .bias = new_parameter(stream, {out}, dtype, tensors_),
                  .y{{max_batch, out}, hidden ? dtype : dlops::DType::f32, stream},
                  .grad_y{{max_batch, out}, dtype, stream},
                  .activation = hidden ? dlops::Activation::relu : dlops::Activation::none};
      // Unlike exp or pow, sqrt is correctly rounded, and so the same on every machine.
      const double bound = 1 / std::sqrt(static_cast<double>(in));
      dlops::run(stream, dlops::FillUniform{.out = layer.weight.exact(),
                                            .low = -bound,
                                            .high = bound,
                                            .key = {.seed = seed, .layer = index}});
      parameters_.push_back(layer.weight);
      parameters_.push_back(layer.bias);
      layers_.push_back(std::move(layer));
    }
    round_masters(stream, parameters_);
  }

  /// Returns the output for `x`, which the next call overwrites.
  dlops::ConstTensorView forward(const dlops::ConstTensorView& x, const DropoutPlan& dropout = {}) {
    x_ = x;
    if (narrow_x_.present()) {
      dlops::run(stream_, dlops::Copy{x, batch_rows(narrow_x_)});
      x_ = batch_rows(narrow_x_);
    }
    dropout_ = dropout;
    for (std::size_t index = 0; index < layers_.size(); ++index) {
      const Layer& layer = layers_[index];
      dlops::run(stream_, dlops::DenseForward{.x = input_of(index),
                                              .weight = layer.weight.value,
                                              .bias = layer.bias.value,
                                              .y = batch_rows(layer.y),
                                              .activation = layer.activation});
      drop(index, layer.y);
    }
    return batch_rows(layers_.back().y);
  }

  /// Where a loss puts its gradient, between `forward` and `backward`.
  [[nodiscard]] dlops::TensorView grad_output() const { return batch_rows(layers_.back().grad_y); }

  /// Computes the parameters' gradients for the last `forward`.
  void backward() {
    for (std::size_t index = layers_.size(); index-- > 0;) {
      const Layer& layer = layers_[index];
      drop(index, layer.grad_y);
      // An absent view leaves a gradient out: nothing needs that of the model's input.
      const auto grad_x = index > 0 ? batch_rows(layers_[index - 1].grad_y) : dlops::TensorView{};
      dlops::run(stream_, dlops::DenseBackward{.x = input_of(index),
                                               .weight = layer.weight.value,
                                               .y = batch_rows(layer.y),
                                               .grad_y = batch_rows(layer.grad_y),
                                               .grad_x = grad_x,
                                               .grad_weight = layer.weight.gradient,
                                               .grad_bias = layer.bias.gradient,
                                               .activation = layer.activation});
    }
  }

  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }

 private:
  struct Layer {
    Parameter weight, bias;
    dlops::Tensor y, grad_y;
    dlops::Activation activation;
  };

  [[nodiscard]] dlops::TensorView batch_rows(const dlops::Tensor& tensor) const {
    return tensor.slice(0, 0, x_.size(0));
  }

  [[nodiscard]] dlops::ConstTensorView input_of(std::size_t index) const {
    if (index == 0) return x_;
    return batch_rows(layers_[index - 1].y);
  }

  /// One key gives one mask, so the same call serves a layer's output and its gradient.
  void drop(std::size_t index, const dlops::Tensor& tensor) const {
    if (dropout_.p == 0 || index + 1 == layers_.size()) return;
    const dlops::TensorView rows = batch_rows(tensor);
    const dlops::RandomKey key{
        .seed = seed_, .call = dropout_.step, .layer = static_cast<std::uint32_t>(index)};
    dlops::run(stream_, dlops::Dropout{.x = rows, .y = rows, .p = dropout_.p, .key = key});
  }

  dlops::Stream stream_;
  std::uint64_t seed_;
  std::vector<dlops::Tensor> tensors_;
  dlops::Tensor narrow_x_;
  std::vector<Layer> layers_;
  std::vector<Parameter> parameters_;
  dlops::ConstTensorView x_;
  DropoutPlan dropout_;
};

}  // namespace examples
