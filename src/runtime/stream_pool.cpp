#include "dlops/runtime/stream_pool.hpp"

#include <fmt/core.h>
#include <map>
#include <mutex>
#include <vector>

#include "dlops/core/error.hpp"
#include "runtime/staging.hpp"

namespace dlops::inline v1 {

struct StreamPool::State {
  struct Ring {
    std::vector<Stream> streams;
    std::size_t next = 0;
  };

  Device device;
  std::size_t size = 0;
  int threads = 0;
  std::mutex mutex;
  std::map<Priority, Ring> rings;
};

StreamPool::StreamPool(Device device, int size, int threads) : state_(std::make_shared<State>()) {
  if (size < 1 || size > max_pooled_streams) {
    throw InvalidArgument(
        fmt::format("StreamPool: size must be between 1 and {}, not {}", max_pooled_streams, size));
  }
  state_->device = device;
  state_->size = size;
  state_->threads = threads;
  // One now, so that a bad device is refused here.
  state_->rings[Priority::normal].streams.emplace_back(device, StreamOptions{threads});
}

Stream StreamPool::next(Priority priority) const {
  const std::scoped_lock lock(state_->mutex);
  auto& [streams, next] = state_->rings[priority];
  if (next == streams.size())
    streams.emplace_back(state_->device, StreamOptions{state_->threads, priority});
  return streams[std::exchange(next, (next + 1) % state_->size)];
}

void StreamPool::synchronize() const {
  std::vector<Stream> all;
  {
    const std::scoped_lock lock(state_->mutex);
    for (const auto& [priority, ring] : state_->rings)
      all.insert(all.end(), ring.streams.begin(), ring.streams.end());
  }
  // All are waited for first, so that the errors after the first stay in their streams.
  for (const Stream& stream : all) {
    stream.record().wait();
    core::Landing::land_all_of(stream.state());
  }
  for (const Stream& stream : all) stream.synchronize();
}

}  // namespace dlops::inline v1
