#pragma once

#include <algorithm>
#include <cstddef>
#include <dlops/dlops.hpp>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace examples {

using Batch = dlops::Prefetcher::Batch;

/// Runs a training step as a graph, which it captures once for each shape of batch.
class CapturedStep {
 public:
  /// `enqueue` runs the step's ops on `stream`. It is called only for a new shape, so whatever
  /// else differs between steps must lie in a tensor.
  CapturedStep(const dlops::Stream& stream, std::function<void(Batch)> enqueue)
      : stream_(stream), enqueue_(std::move(enqueue)) {}

  void run(Batch batch) {
    const std::size_t known_shapes = variants_.size();
    Variant& variant = variant_for(batch);
    // A graph's addresses are frozen, but a Prefetcher's tensors take turns.
    for (std::size_t field = 0; field < batch.size(); ++field)
      dlops::run(stream_, dlops::Copy{batch[field], variant.inputs[field]});
    // Fast cannot time its kernels in a capture, so it meets each shape in a direct step.
    if (variants_.size() > known_shapes && dlops::current_policy() == dlops::Policy::Fast)
      return enqueue_(variant.inputs);
    if (!variant.graph)
      variant.graph = dlops::Graph::capture(stream_, [&] { enqueue_(variant.inputs); });
    variant.graph->replay();
  }

 private:
  struct Variant {
    std::vector<dlops::TensorView> inputs;
    std::optional<dlops::Graph> graph{};
  };

  Variant& variant_for(Batch batch) {
    const auto same_shape = [](const auto& a, const auto& b) { return a.shape() == b.shape(); };
    for (Variant& variant : variants_) {
      if (std::ranges::equal(variant.inputs, batch, same_shape)) return variant;
    }
    std::vector<dlops::TensorView> inputs;
    for (const dlops::TensorView& field : batch)
      inputs.push_back(tensors_.emplace_back(field.shape(), field.dtype(), stream_).view());
    variants_.push_back({inputs});
    return variants_.back();
  }

  dlops::Stream stream_;
  std::function<void(Batch)> enqueue_;
  std::vector<dlops::Tensor> tensors_;
  std::vector<Variant> variants_;
};

}  // namespace examples
