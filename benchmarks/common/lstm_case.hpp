#pragma once

#include <cmath>
#include <cstdint>
#include <dlops/dlops.hpp>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

namespace benchmarks {

/// The input is as wide as the hidden state.
struct LstmShape {
  int steps, batch, hidden, layers;
  int projection = 0;
  bool bidirectional = false;
  bool ragged = false;

  [[nodiscard]] int width() const { return projection > 0 ? projection : hidden; }
  [[nodiscard]] int directions() const { return bidirectional ? 2 : 1; }
  [[nodiscard]] int outputs() const { return directions() * width(); }
  [[nodiscard]] int cells() const { return layers * directions(); }

  /// Longest first. Ragged ones fall evenly from all the steps to about one.
  [[nodiscard]] std::vector<int> lengths() const {
    std::vector<int> all(batch, steps);
    for (int sample = 0; ragged && sample < batch; ++sample) all[sample] -= steps * sample / batch;
    return all;
  }

  [[nodiscard]] std::string name() const {
    return std::to_string(steps) + "," + std::to_string(batch) + "," + std::to_string(hidden) +
           "," + std::to_string(layers) +
           (projection > 0 ? " projected to " + std::to_string(projection) : "") +
           (bidirectional ? " bidirectional" : "") + (ragged ? " ragged" : "");
  }
};

/// Both passes with every state and gradient, on seeded random numbers.
class LstmCase {
 public:
  LstmCase(const dlops::Stream& stream, const LstmShape& shape,
           dlops::DType dtype = dlops::DType::f32)
      : stream_(stream), dtype_(dtype) {
    const std::int64_t gates = 4 * std::int64_t{shape.hidden};
    const double bound = 1 / std::sqrt(shape.hidden);
    for (int cell = 0; cell < shape.cells(); ++cell) {
      const int inputs = cell < shape.directions() ? shape.hidden : shape.outputs();
      const auto draw = [&]<class Weights>(std::vector<Weights>& list) {
        Weights& each = list.emplace_back(Weights{random({gates, inputs}, bound),
                                                  random({gates, shape.width()}, bound),
                                                  random({gates}, bound), random({gates}, bound)});
        if (shape.projection > 0) each.weight_hr = random({shape.projection, shape.hidden}, bound);
      };
      draw(weights_);
      draw(gradients_);
    }
    const auto x = [&] { return random({shape.steps, shape.batch, shape.hidden}); };
    const auto y = [&] { return random({shape.steps, shape.batch, shape.outputs()}); };
    const auto h = [&] { return random({shape.cells(), shape.batch, shape.width()}); };
    const auto c = [&] {
      return random({shape.cells(), shape.batch, shape.hidden}, 1, dlops::DType::f32);
    };
    op_ = {{x(), weights_, y(), h(), c(), h(), c()}, y(), h(), c(), x(), gradients_, h(), c()};
    op_.forward.bidirectional = shape.bidirectional;
    if (shape.ragged) set_lengths(shape);
    saved_.memory = random({dlops::saved_size(stream, op_.forward)}, 1, dlops::DType::f32);
    op_.forward.saved = &saved_;
  }
  LstmCase(const LstmCase&) = delete;
  LstmCase& operator=(const LstmCase&) = delete;

  [[nodiscard]] const dlops::LstmBackward& op() const { return op_; }
  void forward() const { dlops::run(stream_, op_.forward); }
  void backward() const { dlops::run(stream_, op_); }

 private:
  void set_lengths(const LstmShape& shape) {
    const std::vector<int> lengths = shape.lengths();
    const dlops::Tensor& on_device =
        tensors_.emplace_back(dlops::Dims{shape.batch}, dlops::DType::i32, stream_);
    dlops::upload(stream_, dlops::ConstTensorView{lengths.data(), {shape.batch}}, on_device);
    op_.forward.lengths = on_device;
    op_.forward.max_total_length = std::reduce(lengths.begin(), lengths.end(), std::int64_t{0});
  }

  dlops::TensorView random(const dlops::Dims& shape, double bound = 1,
                           std::optional<dlops::DType> dtype = {}) {
    const dlops::Tensor& tensor = tensors_.emplace_back(shape, dtype.value_or(dtype_), stream_);
    dlops::run(stream_,
               dlops::FillUniform{
                   .out = tensor, .low = -bound, .high = bound, .key = {.seed = tensors_.size()}});
    return tensor;
  }

  dlops::Stream stream_;
  dlops::DType dtype_;
  std::vector<dlops::Tensor> tensors_;
  std::vector<dlops::LstmWeights> weights_;
  std::vector<dlops::LstmGradients> gradients_;
  dlops::LstmSaved saved_;
  dlops::LstmBackward op_;
};

}  // namespace benchmarks
