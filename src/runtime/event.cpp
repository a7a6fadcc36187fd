#include <fmt/core.h>

#include "dlops/core/error.hpp"
#include "runtime/capture.hpp"
#include "runtime/ledger.hpp"

namespace dlops::inline v1 {

struct detail::EventState {
  Device device;
  bool timed = false;
  bool captured = false;
  core::SharedFence fence{};  ///< null on the CPU, which has `time`
  std::chrono::steady_clock::time_point time{};
  /// Set if the capture is Graph's, and not the program's own.
  std::optional<std::weak_ptr<core::Capture>> capture{};
};

namespace {

/// Null if there is nothing to wait for.
const core::Fence* fence_of(const Event& event, std::string_view caller) {
  const detail::EventState* const state = event.state();
  if (state != nullptr && state->captured) {
    throw InvalidArgument(fmt::format(
        "{}: the event was recorded in a capture, so only a stream can wait for it", caller));
  }
  return state != nullptr ? state->fence.get() : nullptr;
}

void wait_for_captured(const Stream& stream, const detail::EventState& event) {
  detail::StreamState& state = stream.state();
  if (event.device != state.device) {
    throw InvalidArgument(fmt::format("Stream::wait: a stream on {} cannot join a capture on {}",
                                      to_string(state.device), to_string(event.device)));
  }
  if (event.capture) {
    const auto capture = event.capture->lock();
    if (!capture || state.capture != capture) {
      if (state.capturing())
        throw InvalidArgument("Stream::wait: the event and the stream are in different captures");
      if (capture && capture->thread != std::this_thread::get_id())
        throw InvalidArgument("Stream::wait: the event was recorded in another thread's capture");
      if (!capture || !capture->open)
        throw InvalidArgument("Stream::wait: the event was recorded in a capture that has ended");
      core::join_capture(stream, capture);
    }
  }
  if (event.fence) state.wait_for(*event.fence);
}

}  // namespace

bool Event::ready() const {
  const core::Fence* const fence = fence_of(*this, "Event::ready");
  return fence == nullptr || fence->done();
}

void Event::wait() const {
  if (const core::Fence* const fence = fence_of(*this, "Event::wait")) fence->wait();
}

std::chrono::duration<double> elapsed(const Event& start, const Event& end) {
  for (const Event* const event : {&start, &end}) {
    if (event->state() == nullptr || !event->state()->timed)
      throw InvalidArgument("elapsed: both events must be recorded with {.timed = true}");
    if (const core::Fence* const fence = fence_of(*event, "elapsed")) fence->wait();
  }
  const detail::EventState& first = *start.state();
  const detail::EventState& second = *end.state();
  if (first.device != second.device) {
    throw InvalidArgument(fmt::format("elapsed: start is on {}, but end is on {}",
                                      to_string(first.device), to_string(second.device)));
  }
  return first.fence ? second.fence->since(*first.fence) : second.time - first.time;
}

Event Stream::record(const EventOptions& options) const {
  const core::StreamTurn turn(*this);
  const auto made = std::make_shared<detail::EventState>();
  detail::EventState& event = *made;
  event.device = device();
  event.timed = options.timed;
  event.captured = turn->capturing();
  if (turn->capture) {
    event.capture = turn->capture;
    turn->capture->may_fork = true;
  }
  if (!turn->timeline) {
    event.time = std::chrono::steady_clock::now();
  } else {
    event.fence = event.captured ? turn->new_fence(false) : turn->timeline->record(options.timed);
  }
  return Event(made);
}

void Stream::wait(const Event& event) const {
  const core::StreamTurn turn(*this);
  const detail::EventState* const state = event.state();
  if (state == nullptr) return;
  if (state->captured) {
    wait_for_captured(*this, *state);
  } else if (state->fence) {
    core::wait_on_stream(*state_, *state->fence);
  }
}

}  // namespace dlops::inline v1
