#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace dlops::test {

/// Runs tasks in order on a thread of its own. Like a CUDA stream, it finishes them after it has
/// been destroyed.
class Queue {
 public:
  using Task = std::function<void()>;

  Queue() {
    std::thread([state = state_] {
      while (Task task = state->take()) {
        std::exchange(task, {})();
        unfinished.fetch_sub(1, std::memory_order_relaxed);
      }
    }).detach();
  }
  ~Queue() { put({}); }
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  static void wait_for_all() {
    while (unfinished.load(std::memory_order_relaxed) > 0)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
  }

  void put(Task task) const {
    if (task) unfinished.fetch_add(1, std::memory_order_relaxed);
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

  // Relaxed, since any stronger order would hide races from ThreadSanitizer.
  static inline std::atomic<int> unfinished = 0;

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace dlops::test
