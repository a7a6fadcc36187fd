#pragma once

#include <cmath>
#include <cstdint>
#include <dlops/dlops.hpp>
#include <string>
#include <vector>

#include "common/parameter.hpp"

namespace examples {

/// Embedding, LSTM and Dense, which give the logits of each character's successor. It owns every
/// tensor that a step needs, so on a GPU a step only enqueues.
class LanguageModel {
 public:
  struct Sizes {
    std::int64_t alphabet, embedding, hidden, layers;
    std::int64_t max_steps, max_batch;
  };

  /// What a batch of sequences carries from one window to the next.
  struct State {
    dlops::Tensor h, c;
  };

  /// The logits and the cell state are f32 whatever the `dtype`.
  LanguageModel(const dlops::Stream& stream, const Sizes& sizes, std::uint64_t seed,
                dlops::DType dtype)
      : stream_(stream), sizes_(sizes), seed_(seed), dtype_(dtype) {
    // The names are those of PyTorch's modules.
    table_ = add_parameter("embedding.weight", {sizes.alphabet, sizes.embedding}, 1);
    const double bound = 1 / std::sqrt(static_cast<double>(sizes.hidden));
    const std::int64_t gates = 4 * sizes.hidden;
    for (std::int64_t layer = 0; layer < sizes.layers; ++layer) {
      const std::string suffix = "_l" + std::to_string(layer);
      const std::int64_t inputs = layer == 0 ? sizes.embedding : sizes.hidden;
      const Parameter ih = add_parameter("lstm.weight_ih" + suffix, {gates, inputs}, bound);
      const Parameter hh = add_parameter("lstm.weight_hh" + suffix, {gates, sizes.hidden}, bound);
      const Parameter bias_ih = add_parameter("lstm.bias_ih" + suffix, {gates}, bound);
      const Parameter bias_hh = add_parameter("lstm.bias_hh" + suffix, {gates}, bound);
      weights_.push_back({ih.value, hh.value, bias_ih.value, bias_hh.value});
      grad_weights_.push_back({ih.gradient, hh.gradient, bias_ih.gradient, bias_hh.gradient});
    }
    decoder_ = add_parameter("decoder.weight", {sizes.alphabet, sizes.hidden}, bound);
    decoder_bias_ = add_parameter("decoder.bias", {sizes.alphabet}, bound);
    round_masters(stream, parameters_);

    const std::int64_t rows = sizes.max_steps * sizes.max_batch;
    const auto add_buffer = [&](std::int64_t columns, dlops::DType of_values) {
      return Parameter{add_tensor({rows, columns}, of_values), add_tensor({rows, columns}, dtype)};
    };
    embedded_ = add_buffer(sizes.embedding, dtype);
    output_ = add_buffer(sizes.hidden, dtype);
    logits_ = add_buffer(sizes.alphabet, f32);
    dropped_ = add_tensor({rows, sizes.hidden}, dtype);
    const dlops::TensorView largest =
        embedded_.value.reshape({sizes.max_steps, sizes.max_batch, sizes.embedding});
    saved_.memory = add_tensor({dlops::saved_size({.x = largest, .weights = weights_})}, f32);
  }

  [[nodiscard]] State zero_state(std::int64_t batch) const {
    const dlops::Dims shape{sizes_.layers, batch, sizes_.hidden};
    return {dlops::Tensor::zeros(shape, dtype_, stream_),
            dlops::Tensor::zeros(shape, f32, stream_)};
  }

  /// Takes ids of [steps, batch], and advances the state in place. The next call overwrites the
  /// logits, which are [steps, batch, alphabet].
  dlops::ConstTensorView predict(const dlops::ConstTensorView& ids, const State& state) {
    const dlops::LstmForward lstm = embed(ids, state, state);
    dlops::run(stream_, lstm);
    return decode(lstm.y);
  }

  /// One window of truncated backpropagation: it writes the mean loss, the state after the window
  /// and every parameter's gradient. `step` picks the dropout's masks.
  void learn(const dlops::ConstTensorView& ids, const dlops::ConstTensorView& targets,
             const State& before, const State& after, double dropout, const dlops::Counter& step,
             const dlops::TensorView& loss) {
    dlops::LstmForward lstm = embed(ids, before, after);
    lstm.saved = &saved_;
    lstm.dropout = dropout;
    lstm.key = {.seed = seed_, .call = step, .layer = 1};
    dlops::run(stream_, lstm);
    // The backward pass needs the LSTM's own output, so this dropout is not in place.
    const auto drop = [&](const dlops::ConstTensorView& x, const dlops::TensorView& y) {
      dlops::run(stream_, dlops::Dropout{.x = x,
                                         .y = y,
                                         .p = dropout,
                                         .key = {.seed = seed_, .call = step},
                                         .axes = dlops::DropoutAxes::step_sample});
    };
    const dlops::TensorView dropped = fitted(dropped_, ids);
    drop(lstm.y, dropped);

    const dlops::TensorView grad_logits = fitted(logits_.gradient, ids);
    const dlops::TensorView grad_output = fitted(output_.gradient, ids);
    const dlops::TensorView grad_embedded = fitted(embedded_.gradient, ids);
    // CrossEntropy takes the classes as its second axis. Transposing a view moves no data.
    dlops::run(stream_, dlops::CrossEntropy{.logits = decode(dropped).transpose(),
                                            .target = targets,
                                            .loss = loss,
                                            .grad_logits = grad_logits.transpose(),
                                            .loss_scale = loss_scale()});
    dlops::run(stream_, dlops::DenseBackward{.x = dropped,
                                             .weight = decoder_.value,
                                             .grad_y = grad_logits,
                                             .grad_x = grad_output,
                                             .grad_weight = decoder_.gradient,
                                             .grad_bias = decoder_bias_.gradient});
    drop(grad_output, grad_output);
    dlops::run(stream_, dlops::LstmBackward{.forward = lstm,
                                            .grad_y = grad_output,
                                            .grad_x = grad_embedded,
                                            .grad_weights = grad_weights_});
    dlops::run(stream_, dlops::EmbeddingBackward{
                            .ids = ids, .grad_y = grad_embedded, .grad_weight = table_.gradient});
  }

  /// What `learn` has multiplied the gradients by.
  [[nodiscard]] double loss_scale() const { return loss_scale_for(dtype_); }
  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] const std::vector<std::string>& parameter_names() const { return names_; }

 private:
  static constexpr auto f32 = dlops::DType::f32;

  dlops::TensorView add_tensor(const dlops::Dims& shape, dlops::DType dtype) {
    return tensors_.emplace_back(shape, dtype, stream_).view();
  }

  Parameter add_parameter(const std::string& name, const dlops::Dims& shape, double bound) {
    const dlops::RandomKey key{.seed = seed_, .layer = static_cast<std::uint32_t>(names_.size())};
    const Parameter parameter = new_parameter(stream_, shape, dtype_, tensors_);
    dlops::run(stream_, dlops::FillUniform{
                            .out = parameter.exact(), .low = -bound, .high = bound, .key = key});
    names_.push_back(name);
    return parameters_.emplace_back(parameter);
  }

  /// As much of a buffer as a window needs, whose first two axes `like` has.
  static dlops::TensorView fitted(const dlops::TensorView& buffer, const dlops::Layout& like) {
    return buffer.slice(0, 0, like.size(0) * like.size(1))
        .reshape({like.size(0), like.size(1), buffer.size(1)});
  }

  /// Looks the ids up, and returns the LSTM's call on the result.
  dlops::LstmForward embed(const dlops::ConstTensorView& ids, const State& before,
                           const State& after) {
    const dlops::TensorView x = fitted(embedded_.value, ids);
    dlops::run(stream_, dlops::EmbeddingForward{.ids = ids, .weight = table_.value, .y = x});
    return {.x = x,
            .weights = weights_,
            .y = fitted(output_.value, ids),
            .h0 = before.h,
            .c0 = before.c,
            .hn = after.h,
            .cn = after.c};
  }

  dlops::ConstTensorView decode(const dlops::ConstTensorView& x) {
    const dlops::TensorView logits = fitted(logits_.value, x);
    dlops::run(stream_,
               dlops::DenseForward{
                   .x = x, .weight = decoder_.value, .bias = decoder_bias_.value, .y = logits});
    return logits;
  }

  dlops::Stream stream_;
  Sizes sizes_;
  std::uint64_t seed_;
  dlops::DType dtype_;
  std::vector<dlops::Tensor> tensors_;
  std::vector<Parameter> parameters_;
  std::vector<std::string> names_;
  Parameter table_, decoder_, decoder_bias_;
  std::vector<dlops::LstmWeights> weights_;
  std::vector<dlops::LstmGradients> grad_weights_;
  Parameter embedded_, output_, logits_;  ///< activations, each with its gradient
  dlops::TensorView dropped_;
  dlops::LstmSaved saved_;
};

}  // namespace examples
