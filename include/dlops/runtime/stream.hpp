#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "dlops/core/device.hpp"
#include "dlops/runtime/event.hpp"

namespace dlops::inline v1 {

namespace detail {
class StreamState;
}  // namespace detail

/// The most that StreamOptions::threads may be.
inline constexpr int max_threads = 1024;

/// A GPU starts the waiting blocks of a higher priority first. It interrupts none that are running.
enum class Priority : std::uint8_t { normal, high, highest };

struct StreamOptions {
  /// CPU streams only. 0 means OpenMP's default: the usable cores, or OMP_NUM_THREADS.
  int threads = 0;
  /// GPU streams only.
  Priority priority = Priority::normal;
};

/// An ordered queue of ops on one device, with its scratch memory and its error state.
/// Copies refer to the same queue. Threads may share one; their calls then take turns.
class DLOPS_API Stream {
 public:
  /// Creates a stream. On a GPU it does not synchronize with the legacy default stream.
  explicit Stream(Device device = {}, const StreamOptions& options = {});

  /// Wraps a cudaStream_t, which must outlive the result and the tensors allocated on it.
  /// Keep the result between calls: it holds the scratch and the error state. Null is the legacy
  /// default stream. With cudaStreamPerThread, only the calling thread may use the result.
  static Stream borrow(Device device, void* cuda_stream);
  /// A GPU's legacy default stream, or this thread's per-thread one; the CPU has its own of each.
  /// Every call gives the same Stream.
  static Stream legacy(Device device);
  static Stream per_thread(Device device);

  // Declared so that a move copies, and no Stream is ever empty.
  Stream(const Stream&) = default;
  Stream& operator=(const Stream&) = default;
  ~Stream() = default;

  [[nodiscard]] Device device() const noexcept;
  /// The number of CPU threads that an op uses; 1 for a GPU stream.
  [[nodiscard]] int threads() const noexcept;
  /// The cudaStream_t; null for a CPU stream.
  [[nodiscard]] void* native_handle() const noexcept;

  /// The point after all that has been enqueued so far.
  [[nodiscard]] Event record(const EventOptions& options = {}) const;
  /// Makes later work wait for an event of any device. Only a CPU stream blocks the caller, and one
  /// that is being captured if the event is from outside the capture.
  void wait(const Event& event) const;

  /// Waits for all enqueued work, finishes the stream's downloads, and then does `check`.
  void synchronize() const;

  /// Throws and clears the first error that only the GPU could see, if a finished op has met one:
  /// an IndexError, an InvalidArgument for an offset, a length or a hyperparameter in a view, or a
  /// VerificationError. It waits only if there is one. Every `run` does this first; on the CPU the
  /// op itself throws. While an error is pending, optimizers on this stream skip their steps. A
  /// CUDA graph reports to the stream that captured it, or, once that is destroyed, to any stream
  /// of the GPU.
  void check() const;

  /// For dlops's own use.
  [[nodiscard]] detail::StreamState& state() const noexcept { return *state_; }

 private:
  explicit Stream(std::shared_ptr<detail::StreamState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::StreamState> state_;
};

}  // namespace dlops::inline v1
