#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "dlops/core/run.hpp"

namespace dlops::inline v1 {

/// What dlops asks of a framework on each call. Each is optional, and runs on the calling thread.
struct FrameworkHooks {
  /// The cudaStream_t on which the framework now works. Left out, it is the legacy default stream.
  /// A stream must outlive the Framework's last call.
  std::function<void*(Device gpu)> current_stream{};
  /// As StreamOptions::threads.
  std::function<int()> threads{};
  /// Memory for the current stream. It is dropped once the op is enqueued, so the framework must
  /// reuse it only in that stream's order. Left out, scratch comes from dlops's own pool.
  std::function<std::shared_ptr<void>(std::size_t bytes, Device device)> allocate{};
};

/// Runs ops as a part of a framework: on its current stream, with scratch from its allocator.
/// Threads may share one, and copies refer to the same streams.
class DLOPS_API Framework {
 public:
  explicit Framework(FrameworkHooks hooks);

  // Declared so that a move copies, and no Framework is ever empty.
  Framework(const Framework&) = default;
  Framework& operator=(const Framework&) = default;
  ~Framework() = default;

  /// The framework's current one. On the CPU each thread has its own.
  [[nodiscard]] Stream stream(Device device) const;

  /// Does Stream::check for each stream that has been used on the device. A framework captures a
  /// graph on a stream of its own, where an error of the replays would otherwise lie unseen.
  void check(Device device) const;

  /// `dlops::run` on the current stream, after `check`. The scratch is sized by a call of its own,
  /// so that the framework's allocator never runs while this call holds the stream's lock.
  template <Operation Op>
  void run(Device device, const Op& op, RunOptions options = {}) const {
    check(device);
    const Stream current = stream(device);
    std::shared_ptr<void> memory;
    if (allocates() && options.scratch.data() == nullptr) {
      const std::size_t bytes = scratch_bytes(current, op, options);
      memory = allocate(bytes, device);
      options.scratch = {static_cast<std::byte*>(memory.get()), bytes};
    }
    dlops::run(current, op, options);
  }

 private:
  [[nodiscard]] bool allocates() const noexcept;
  [[nodiscard]] std::shared_ptr<void> allocate(std::size_t bytes, Device device) const;

  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace dlops::inline v1
