#include "dlops/runtime/prefetcher.hpp"

#include <fmt/core.h>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "core/stream_state.hpp"
#include "dlops/core/error.hpp"
#include "dlops/runtime/memory.hpp"
#include "dlops/runtime/tensor.hpp"
#include "dlops/runtime/transfer.hpp"

namespace dlops::inline v1 {

namespace {

bool is_start_of(const TensorView& view, const Tensor& buffer) {
  return view.contiguous() && view.data() == buffer.data();
}

void check_produced(const TensorView& view, const Tensor& buffer, std::size_t field) {
  if (view.present() && view.device() == Device::cpu() && view.dtype() == buffer.dtype() &&
      view.numel() <= buffer.numel())
    return;
  throw InvalidArgument(fmt::format(
      "Prefetcher: the producer's tensors[{}] must be at most {} elements of {} on cpu, but is {}",
      field, buffer.numel(), to_string(buffer.dtype()),
      view.present() ? fmt::format("{} of {} on {}", view.numel(), to_string(view.dtype()),
                                   to_string(view.device()))
                     : "absent"));
}

}  // namespace

/// A ring of slots. The producer fills number `produced_`, as long as that is less than a whole
/// ring ahead of `returned_`.
class Prefetcher::State {
 public:
  State(const Stream& stream, const std::vector<BatchField>& fields, Producer producer, int depth)
      : stream_(stream),
        copier_(stream.device(), {.threads = 1}),
        producer_(std::move(producer)),
        slots_(depth + 1) {
    for (Slot& slot : slots_) {
      for (const auto& [shape, dtype] : fields) {
        slot.host.push_back(Tensor::pinned(shape, dtype, stream.device()));
        slot.device.emplace_back(shape, dtype, copier_);
      }
      slot.arrived.resize(fields.size());
    }
    thread_ = std::jthread([this](const std::stop_token& stop) { produce_all(stop); });
  }

  std::optional<Batch> next() {
    if (core::StreamTurn(stream_)->capturing())
      throw InvalidArgument("Prefetcher::next cannot be captured in a graph");
    std::unique_lock lock(mutex_);
    if (returned_ < taken_) {
      slot_of(returned_).consumed = stream_.record();
      ++returned_;
      changed_.notify_all();
    }
    changed_.wait(lock, [&] { return taken_ < produced_ || ended_; });
    if (taken_ == produced_) {
      if (failure_) std::rethrow_exception(failure_);
      return std::nullopt;
    }
    const Slot& slot = slot_of(taken_);
    stream_.wait(slot.copied);
    // The consumer may run kernels of its own, which the pool would not know of.
    for (const TensorView& tensor : slot.arrived) note_use(stream_, tensor);
    ++taken_;
    return slot.arrived;
  }

 private:
  /// The buffers of one batch. It belongs to the producer's thread or the consumer's in turn.
  struct Slot {
    std::vector<Tensor> host, device;
    std::vector<TensorView> arrived;
    Event copied, consumed;
  };

  Slot& slot_of(std::int64_t batch) { return slots_[batch % slots_.size()]; }

  void produce_all(const std::stop_token& stop) {
    std::exception_ptr failure;
    try {
      for (std::int64_t index = 0; await_slot(index, stop) && produce(index, stop); ++index) {
        const std::scoped_lock lock(mutex_);
        ++produced_;
        changed_.notify_all();
      }
    } catch (...) {
      failure = std::current_exception();
    }
    const std::scoped_lock lock(mutex_);
    failure_ = std::move(failure);
    ended_ = true;
    changed_.notify_all();
  }

  bool await_slot(std::int64_t index, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [&] { return index < returned_ + std::ssize(slots_); });
    return !stop.stop_requested();
  }

  bool produce(std::int64_t index, const std::stop_token& stop) {
    Slot& slot = slot_of(index);
    slot.copied.wait();  // of the batch that lay here before
    views_.assign(slot.host.begin(), slot.host.end());
    if (!producer_({index, views_, stop}) || stop.stop_requested()) return false;
    copier_.wait(slot.consumed);
    for (std::size_t field = 0; field < views_.size(); ++field) {
      const TensorView& view = views_[field];
      check_produced(view, slot.host[field], field);
      TensorView& arrived = slot.arrived[field];
      arrived = {slot.device[field].data(), view.dtype(), Layout(view.shape()), copier_.device()};
      if (!is_start_of(view, slot.host[field])) {
        upload(copier_, view, arrived);
      } else if (copier_.device() == Device::cpu()) {
        arrived = view;
      } else {
        static_cast<void>(upload_async(copier_, view, arrived));
      }
    }
    slot.copied = copier_.record();
    return true;
  }

  Stream stream_, copier_;
  Producer producer_;
  std::vector<Slot> slots_;
  std::vector<TensorView> views_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::int64_t produced_ = 0, taken_ = 0, returned_ = 0;
  bool ended_ = false;
  std::exception_ptr failure_;

  std::jthread thread_;  ///< last, so that it is stopped before the rest is destroyed
};

Prefetcher::Prefetcher(const Stream& stream, const std::vector<BatchField>& fields,
                       Producer producer, const PrefetchOptions& options) {
  if (fields.empty()) throw InvalidArgument("Prefetcher: fields must hold at least one");
  if (!producer) throw InvalidArgument("Prefetcher: producer is empty");
  if (options.depth < 1 || options.depth > max_prefetch_depth) {
    throw InvalidArgument(fmt::format("Prefetcher: depth must be between 1 and {}, not {}",
                                      max_prefetch_depth, options.depth));
  }
  state_ = std::make_unique<State>(stream, fields, std::move(producer), options.depth);
}

Prefetcher::Prefetcher(Prefetcher&&) noexcept = default;
Prefetcher& Prefetcher::operator=(Prefetcher&&) noexcept = default;
Prefetcher::~Prefetcher() = default;

std::optional<Prefetcher::Batch> Prefetcher::next() {
  if (!state_) throw InvalidArgument("Prefetcher::next: the prefetcher has been moved from");
  return state_->next();
}

}  // namespace dlops::inline v1
