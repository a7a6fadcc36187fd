#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "dlops/core/view.hpp"
#include "dlops/runtime/stream.hpp"

namespace dlops::inline v1 {

/// One of a batch's tensors, at its largest.
struct BatchField {
  Dims shape{};
  DType dtype = DType::f32;
};

/// What a Prefetcher's producer fills.
struct HostBatch {
  std::int64_t index = 0;  ///< counts from 0
  /// Pinned and contiguous, one for each field. The producer may replace one by any host view of
  /// its dtype with no more elements, such as a slice for a short batch. Memory of the producer's
  /// own must stay as it is until the next call.
  std::span<TensorView> tensors{};
  /// For a producer that can block: the Prefetcher's destructor requests the stop.
  std::stop_token stop{};
};

inline constexpr int max_prefetch_depth = 1024;

struct PrefetchOptions {
  /// How many batches may be ready beside the one in use.
  int depth = 2;
};

/// Fills batches on a background thread, and copies them to the device on a stream of its own while
/// earlier ones are computed on.
class DLOPS_API Prefetcher {
 public:
  /// Returns false if there are no more batches; the one that it was given is then dropped.
  using Producer = std::function<bool(const HostBatch&)>;
  using Batch = std::span<const TensorView>;

  /// Starts to produce at once. `stream` is the one that will compute on the batches.
  Prefetcher(const Stream& stream, const std::vector<BatchField>& fields, Producer producer,
             const PrefetchOptions& options = {});
  Prefetcher(Prefetcher&&) noexcept;
  Prefetcher& operator=(Prefetcher&&) noexcept;
  /// Waits for the batch that is being produced, and drops those that are ready.
  ~Prefetcher();

  /// The next batch's contiguous tensors, or nothing after the last. They serve the work that is
  /// put on the stream until the next call. It waits for the producer but not for the copy, and so
  /// only once the host is 2 (depth + 1) batches ahead of the stream does it wait for that. What
  /// the producer throws is thrown from here, after the batches before it, and then from every
  /// call.
  std::optional<Batch> next();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace dlops::inline v1
