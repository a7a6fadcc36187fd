#pragma once

#include <algorithm>
#include <cstdint>
#include <dlops/dlops.hpp>
#include <span>

namespace examples {

/// Cuts a text into strips that are read side by side, a window of steps at a time. Each window
/// continues the one before, so the LSTM's state carries over. A window has two tensors of i32
/// [steps, batch]: the inputs, and the character after each as its target.
class Windows {
 public:
  static constexpr std::int64_t max_batch = 64;
  static constexpr std::int64_t max_steps = 64;

  /// Takes at least two ids, which must outlive this and its prefetchers. Fewer than `batch()` are
  /// left over at the end.
  explicit Windows(std::span<const std::int32_t> ids)
      : ids_(ids),
        batch_(std::clamp<std::int64_t>((std::ssize(ids) - 1) / max_steps, 1, max_batch)),
        strip_((std::ssize(ids) - 1) / batch_) {}

  [[nodiscard]] std::int64_t batch() const { return batch_; }
  [[nodiscard]] std::int64_t count() const { return (strip_ + max_steps - 1) / max_steps; }
  [[nodiscard]] std::int64_t targets() const { return batch_ * strip_; }

  /// Yields the windows [first, end), where number `count()` starts the text again. Their lengths
  /// differ by one step at most.
  [[nodiscard]] dlops::Prefetcher prefetch(const dlops::Stream& stream, std::int64_t first,
                                           std::int64_t end) const {
    const auto produce = [*this, first, end](const dlops::HostBatch& window) {
      if (first + window.index >= end) return false;
      const std::int64_t index = (first + window.index) % count();
      const std::int64_t start = strip_ * index / count();
      const std::int64_t steps = (strip_ * (index + 1) / count()) - start;
      for (dlops::TensorView& tensor : window.tensors) tensor = tensor.slice(0, 0, steps);
      gather(start, window.tensors[0]);
      gather(start + 1, window.tensors[1]);
      return true;
    };
    const dlops::BatchField field{{max_steps, batch_}, dlops::DType::i32};
    return {stream, {field, field}, produce};
  }

 private:
  /// Fills each column of `window` from its strip, beginning `start` characters in.
  void gather(std::int64_t start, const dlops::TensorView& window) const {
    auto* out = window.data<std::int32_t>();
    for (std::int64_t step = start; step < start + window.size(0); ++step) {
      for (std::int64_t strip = 0; strip < batch_; ++strip) *out++ = ids_[(strip * strip_) + step];
    }
  }

  std::span<const std::int32_t> ids_;
  std::int64_t batch_;
  std::int64_t strip_;
};

}  // namespace examples
