#pragma once

#include <chrono>
#include <memory>
#include <utility>

#include "dlops/core/version.hpp"

namespace dlops::inline v1 {

namespace detail {
struct EventState;
}  // namespace detail

struct EventOptions {
  /// For `elapsed`. It makes the event a little slower.
  bool timed = false;
};

/// A point in a stream, from `Stream::record`. It never moves, and copies refer to the same point.
/// One that was recorded during a capture serves only `Stream::wait`, within that capture.
class DLOPS_API Event {
 public:
  /// An event that has already happened.
  Event() = default;
  /// This and `state` are for dlops's own use.
  explicit Event(std::shared_ptr<const detail::EventState> state) : state_(std::move(state)) {}

  /// Whether the work before it has finished.
  [[nodiscard]] bool ready() const;
  /// Blocks this thread until then.
  void wait() const;

  [[nodiscard]] const detail::EventState* state() const noexcept { return state_.get(); }

 private:
  std::shared_ptr<const detail::EventState> state_;
};

/// The time between two timed events of one device. It waits for both.
DLOPS_API std::chrono::duration<double> elapsed(const Event& start, const Event& end);

}  // namespace dlops::inline v1
