#pragma once

#include <functional>
#include <mutex>
#include <vector>

#include "core/keeper.hpp"
#include "runtime/timeline.hpp"

namespace dlops::core {

/// What Graph::capture gathers, from its own stream and those that join.
struct Capture {
  /// The graph's, as a user of memory.
  const std::shared_ptr<Timeline> timeline = std::make_shared<Timeline>();

  std::mutex mutex;
  bool open = true;
  std::vector<Stream> streams;
  /// The CPU has no graphs, so its calls are kept to be made later.
  std::vector<std::function<void()>> calls;
  Keeper keeper;
};

/// In the stream's turn, and before its device begins to capture it. False if the capture is over.
bool join_capture(const Stream& stream, const std::shared_ptr<Capture>& capture);

}  // namespace dlops::core
