#pragma once

#include <chrono>
#include <memory>

namespace dlops::core {

/// A point in a device's stream. Any thread may use it.
class Fence {
 public:
  Fence() = default;
  virtual ~Fence() = default;
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;

  [[nodiscard]] virtual bool done() const = 0;
  virtual void wait() const = 0;
  /// Both are timed and done.
  [[nodiscard]] virtual std::chrono::duration<double> since(const Fence& start) const = 0;
};

using SharedFence = std::shared_ptr<const Fence>;

}  // namespace dlops::core
