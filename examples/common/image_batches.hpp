#pragma once

#include <algorithm>
#include <cstdint>
#include <dlops/dlops.hpp>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "common/image_set.hpp"

namespace examples {

/// Cuts a set of images into batches. An epoch's last one may be short. A batch has two tensors:
/// the pixels, f32 [rows, features] from -1 to 1, and the labels, i32 [rows].
class ImageBatches {
 public:
  /// `images` must outlive this and its prefetchers.
  ImageBatches(const ImageSet& images, std::int64_t max_rows)
      : images_(&images), max_rows_(max_rows) {}

  /// The batches in an epoch.
  [[nodiscard]] std::int64_t count() const { return (images_->count + max_rows_ - 1) / max_rows_; }

  /// Yields `steps` batches, epoch after epoch. With a seed, each epoch is shuffled.
  [[nodiscard]] dlops::Prefetcher prefetch(const dlops::Stream& stream, std::int64_t steps,
                                           std::optional<std::uint64_t> seed = {}) const {
    std::vector<std::int64_t> order(images_->count);
    std::iota(order.begin(), order.end(), 0);
    // This runs on the prefetcher's thread, so it owns all that it changes.
    auto produce = [*this, steps, seed,
                    order = std::move(order)](const dlops::HostBatch& batch) mutable {
      if (batch.index >= steps) return false;
      const std::int64_t first = batch.index % count() * max_rows_;
      if (seed && first == 0) dlops::shuffle(order, {.seed = *seed, .call = batch.index});
      const std::int64_t rows = std::min(max_rows_, images_->count - first);
      for (dlops::TensorView& tensor : batch.tensors) tensor = tensor.slice(0, 0, rows);
      gather(std::span{order}.subspan(first, rows), batch.tensors[0].data<float>(),
             batch.tensors[1].data<std::int32_t>());
      return true;
    };
    const dlops::BatchField pixels{{max_rows_, images_->features()}, dlops::DType::f32};
    const dlops::BatchField labels{{max_rows_}, dlops::DType::i32};
    return {stream, {pixels, labels}, std::move(produce)};
  }

 private:
  void gather(std::span<const std::int64_t> indices, float* x, std::int32_t* labels) const {
    const std::int64_t features = images_->features();
    for (const std::int64_t index : indices) {
      const std::uint8_t* pixels = &images_->pixels[index * features];
      for (std::int64_t i = 0; i < features; ++i) *x++ = static_cast<float>(pixels[i] - 128) / 128;
      *labels++ = images_->labels[index];
    }
  }

  const ImageSet* images_;
  std::int64_t max_rows_;
};

}  // namespace examples
