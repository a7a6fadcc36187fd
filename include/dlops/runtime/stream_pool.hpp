#pragma once

#include <memory>

#include "dlops/runtime/stream.hpp"

namespace dlops::inline v1 {

inline constexpr int max_pooled_streams = 1024;

/// Streams that are handed out in turn, so that short tasks need not create their own. Copies refer
/// to the same pool, and threads may share it.
class DLOPS_API StreamPool {
 public:
  /// Up to `size` streams for each priority, created as they are needed. `threads` is as in
  /// StreamOptions.
  explicit StreamPool(Device device, int size = 4, int threads = 0);

  // Declared so that a move copies, and no pool is ever empty.
  StreamPool(const StreamPool&) = default;
  StreamPool& operator=(const StreamPool&) = default;
  ~StreamPool() = default;

  /// After `size` calls with one priority, its streams come round again.
  [[nodiscard]] Stream next(Priority priority = Priority::normal) const;

  /// Waits for every stream and finishes its downloads, and then throws the first error of any.
  void synchronize() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace dlops::inline v1
