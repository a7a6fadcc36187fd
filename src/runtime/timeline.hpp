#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <limits>
#include <mutex>
#include <thread>
#include <utility>

#include "core/stream_state.hpp"
#include "runtime/fence.hpp"

namespace dlops::core {

/// Stands for all the work that a stream had been given when the ticket was drawn. 0 is none.
using Ticket = std::uint64_t;
/// All the work that there will ever be.
inline constexpr Ticket last_ticket = std::numeric_limits<Ticket>::max();

/// A stream that another thread uses may begin a capture at any moment, which would swallow a
/// fence. So a polite request for one is left to that thread's next call.
enum class Request : std::uint8_t { polite, urgent };

/// How far a stream or a graph has got. Drawing a ticket is free, and a fence is recorded only when
/// someone needs to know. It outlives its stream, and any thread may use it.
class Timeline {
 public:
  /// A graph's, whose tickets are all reached at its `end`.
  Timeline() = default;
  explicit Timeline(detail::StreamState& stream) : stream_(&stream) {}

  [[nodiscard]] Ticket ticket() const { return upcoming_.load(); }
  [[nodiscard]] bool reached(Ticket ticket);
  /// Null if the ticket has been reached, or if no fence can be recorded now.
  SharedFence fence_for(Ticket ticket, Request request);

  /// In the stream's turn, and not in a capture.
  SharedFence record(bool timed = false);
  /// In the stream's turn: serves the requests that were left to it.
  void check_in() {
    last_thread_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    if (wanted_.load(std::memory_order_relaxed)) fence_for(ticket(), Request::urgent);
  }

  /// After a wait for a fence that was recorded since the ticket was drawn.
  void arrive(Ticket ticket);

  /// No fence is recorded while there is no stream: during a capture, and after its destruction.
  void set_stream(detail::StreamState* stream);
  /// No work follows `last`, or if that is null, none is left at all. It calls no device.
  void end(SharedFence last);

 private:
  SharedFence add_fence(bool timed);
  void pass_finished_fences(Ticket up_to);

  std::mutex mutex_;
  detail::StreamState* stream_ = nullptr;
  std::deque<std::pair<Ticket, SharedFence>> fences_;  ///< each with the last ticket that it covers
  std::atomic<Ticket> upcoming_ = 1;
  Ticket reached_ = 0;
  std::atomic<bool> wanted_ = false;
  std::atomic<std::thread::id> last_thread_ = std::this_thread::get_id();
};

/// Work that something has to wait for. There is none without a timeline.
struct Work {
  std::shared_ptr<Timeline> timeline{};
  Ticket ticket = 0;

  [[nodiscard]] bool done() const { return !timeline || timeline->reached(ticket); }
  [[nodiscard]] SharedFence fence(Request request) const {
    return timeline ? timeline->fence_for(ticket, request) : nullptr;
  }
};

}  // namespace dlops::core
