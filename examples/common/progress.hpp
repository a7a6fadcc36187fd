#pragma once

#include <fmt/format.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <dlops/dlops.hpp>
#include <utility>

namespace examples {

using Clock = std::chrono::steady_clock;

/// Prints the mean loss every `period` steps and after the last. It reads a loss only once that has
/// arrived, so the device never runs out of work for the sake of a report.
class Progress {
 public:
  Progress(std::int64_t steps, std::int64_t period) : steps_(steps), period_(period) {}

  /// Steps count from 1.
  [[nodiscard]] bool ends_line(std::int64_t step) const {
    return step % period_ == 0 || step == steps_;
  }

  /// Never waits. Reading a loss throws any error that the device has met.
  void add(std::int64_t step, dlops::Future<float> loss) {
    pending_.push_back({step, std::move(loss)});
    while (!pending_.empty() && pending_.front().loss.ready()) read_oldest();
  }

  /// Waits for every step that was added. If it returns, none of them met an error.
  void flush() {
    while (!pending_.empty()) read_oldest();
  }

 private:
  struct Pending {
    std::int64_t step;
    dlops::Future<float> loss;
  };

  void read_oldest() {
    const std::int64_t step = pending_.front().step;
    total_ += pending_.front().loss.get();
    ++count_;
    pending_.pop_front();
    if (!ends_line(step)) return;
    const std::chrono::duration<double> elapsed = Clock::now() - start_;
    fmt::print("step {:5}/{}  loss {:.4f}  {:5.1f} s\n", step, steps_,
               total_ / static_cast<double>(count_), elapsed.count());
    std::fflush(stdout);
    total_ = 0;
    count_ = 0;
  }

  std::int64_t steps_;
  std::int64_t period_;
  Clock::time_point start_ = Clock::now();
  std::deque<Pending> pending_;
  double total_ = 0;  ///< of the `count_` losses that were read since the last line
  std::int64_t count_ = 0;
};

}  // namespace examples
