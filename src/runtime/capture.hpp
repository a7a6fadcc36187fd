#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "core/keeper.hpp"
#include "runtime/timeline.hpp"

namespace dlops::core {

/// What Graph::capture gathers, from its own stream and those that join. Its thread holds their
/// locks until the end, so that other threads' calls wait instead of being captured.
struct Capture {
  /// The graph's, as a user of memory.
  const std::shared_ptr<Timeline> timeline = std::make_shared<Timeline>();
  const std::thread::id thread = std::this_thread::get_id();

  bool open = true;
  /// Whether an event has been recorded, from which another stream may run alongside.
  bool may_fork = false;
  std::vector<Stream> streams;
  /// The CPU has no graphs, so its calls are kept to be made later.
  std::vector<std::function<void()>> calls;
  Keeper keeper;

  /// The stream that replays the graph, and gets its errors.
  [[nodiscard]] detail::StreamState& origin() const { return streams.front().state(); }
};

/// In the stream's turn, on the open capture's thread, and before the device begins to capture it.
void join_capture(const Stream& stream, const std::shared_ptr<Capture>& capture);

}  // namespace dlops::core
