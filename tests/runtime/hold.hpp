#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>

#include "dlops/dlops.hpp"

namespace dlops::test {

/// Calls a function in a GPU stream's order. CUDA's tests and the simulated GPU each define it.
void enqueue_on_host(const Stream& stream, const std::function<void()>& function);

/// Stops a GPU stream, as a long kernel would, until it is released. It gives up after `patience`,
/// so that a call which wrongly waits for the stream fails a check of `holds` instead of hanging.
class Hold {
 public:
  explicit Hold(const Stream& stream,
                std::chrono::milliseconds patience = std::chrono::seconds(10)) {
    enqueue_on_host(stream, [state = state_, patience] {
      std::unique_lock lock(state->mutex);
      state->changed.wait_for(lock, patience, [&] { return !state->holds; });
      state->holds = false;
    });
  }
  ~Hold() { release(); }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

  [[nodiscard]] bool holds() const {
    const std::scoped_lock lock(state_->mutex);
    return state_->holds;
  }

  void release() const {
    const std::scoped_lock lock(state_->mutex);
    state_->holds = false;
    state_->changed.notify_all();
  }

 private:
  struct State {
    std::mutex mutex;
    std::condition_variable changed;
    bool holds = true;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace dlops::test
