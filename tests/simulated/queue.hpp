#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace dlops::test {

/// Runs tasks in order on a thread of its own. Like a CUDA stream, it finishes them after it has
/// been destroyed.
class Queue {
 public:
  using Task = std::function<void()>;

  Queue() {
    std::thread([state = state_] {
      while (const Task task = state->take()) task();
    }).detach();
  }
  ~Queue() { put({}); }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  void put(Task task) const {
    const std::scoped_lock lock(state_->mutex);
    state_->waiting.push_back(std::move(task));
    state_->changed.notify_one();
  }

 private:
  struct State {
    Task take() {
      std::unique_lock lock(mutex);
      changed.wait(lock, [&] { return !waiting.empty(); });
      Task task = std::move(waiting.front());
      waiting.pop_front();
      return task;
    }

    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Task> waiting;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace dlops::test
