#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "core/float_mode.hpp"
#include "core/overlap.hpp"
#include "core/viewed_values.hpp"
#include "dlops/core/view.hpp"
#include "dlops/runtime/stream.hpp"
#include "numerics/parameter.hpp"

namespace dlops::core {

class Fence;
class Ledger;
class Timeline;
struct Capture;
struct Region;
struct RowCopy;
enum class RegionStep : std::uint8_t;

enum class MemoryKind : std::uint8_t { pageable, pinned, managed, device };

}  // namespace dlops::core

namespace dlops::inline v1::detail {

class Pool;

/// What a back end provides behind a Stream. Its functions are called inside a core::StreamTurn,
/// but for `activate`, `release`, and the two that a Timeline needs.
class StreamState {
 public:
  StreamState(Device on, int thread_count, Pool& device_pool, Pool& pinned_pool);
  virtual ~StreamState();
  StreamState(const StreamState&) = delete;
  StreamState& operator=(const StreamState&) = delete;

  /// Makes the device current, and returns what `deactivate` needs to undo that.
  virtual void* activate() { return nullptr; }
  virtual void deactivate(void* /*previous*/) noexcept {}

  /// Aligned to core::scratch_alignment.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;
  /// Valid until the next request at this level. An op's is its `depth`, and verification's is 0.
  virtual std::byte* scratch(std::size_t level, std::size_t bytes) = 0;

  /// Throws, now or from `throw_recorded_error`, if one is out of its range.
  virtual void check_values(const core::ViewedValues& values) = 0;
  virtual void throw_recorded_error() {}

  /// Between views on the device that the back end's Copy takes.
  virtual void copy(const ConstTensorView& source, const TensorView& destination) = 0;
  virtual void copy_rows(const core::RowCopy& rows) = 0;
  /// Reports a mismatch as `check_values` does a bad value. `call` is never destroyed.
  virtual void process(core::RegionStep step, std::span<const core::Region> regions,
                       const std::string& call) = 0;

  [[nodiscard]] virtual bool capturing() const = 0;
  [[nodiscard]] virtual bool serves_this_thread() const { return true; }
  [[nodiscard]] virtual bool can_take_fence() const { return !capturing(); }
  virtual std::shared_ptr<const core::Fence> new_fence(bool /*timed*/) { return nullptr; }

  // The rest has work to do only on a device that runs behind the host, and so has a `timeline`.

  [[nodiscard]] virtual bool idle() const { return true; }
  virtual void wait_for(const core::Fence& /*fence*/) {}
  /// Keeps the device waiting, so that the host gets ahead of it.
  virtual void delay(std::chrono::nanoseconds /*time*/) {}

  [[nodiscard]] virtual core::MemoryKind kind_of(std::span<const std::byte> /*memory*/) const {
    return core::MemoryKind::pageable;
  }
  /// Enqueues a copy between the device and host memory that is not pageable.
  virtual void transfer(const void* /*source*/, void* /*destination*/, std::size_t /*bytes*/) {}
  /// For managed memory. False if the device, or the stream, cannot.
  virtual bool try_prefetch(std::span<const std::byte> /*memory*/, bool /*to_host*/) {
    return false;
  }
  virtual bool try_attach(std::span<const std::byte> /*memory*/) { return false; }

  virtual void begin_capture() {}
  /// Returns what launches the graph on this stream.
  virtual std::function<void()> end_capture() { return {}; }
  virtual void abandon_capture() noexcept {}

  const Device device;
  const int threads;
  void* handle = nullptr;
  bool has_tensor_cores = false;  ///< that this build's `Math::native` kernels can use
  bool has_hopper_math = false;   ///< as its native arithmetic
  Pool& pool;
  Pool& pinned;
  const std::shared_ptr<core::Timeline> timeline;
  const std::unique_ptr<core::Ledger> ledger;
  /// Set during Graph::capture, but not during a capture that the program began itself.
  std::shared_ptr<core::Capture> capture;

  /// Recursive, because a user's kernel may itself run ops. `depth` counts the turns in progress.
  std::recursive_mutex mutex;
  std::size_t depth = 0;
  /// Those of the call at this depth, which the ops that its kernel runs or asks about leave alone.
  std::vector<core::Footprint>& footprints() {
    if (footprints_by_depth.size() < depth) footprints_by_depth.resize(depth);
    return footprints_by_depth[depth - 1];
  }

  /// Kept between calls, so that a warm one allocates nothing.
  std::deque<std::vector<core::Footprint>> footprints_by_depth;
  core::ByAddress by_address;
  std::vector<numerics::Parameter> parameters;
  std::vector<numerics::StoredParameter> stored_parameters;
  std::string device_name, problem;
};

}  // namespace dlops::inline v1::detail

namespace dlops::core {

inline constexpr std::size_t scratch_alignment = 256;

/// One thread's exclusive use of a stream, with its device current and standard arithmetic.
class StreamTurn {
 public:
  explicit StreamTurn(const Stream& stream)
      : state_(stream.state()), lock_(state_.mutex), previous_device_(state_.activate()) {
    ++state_.depth;
  }
  ~StreamTurn() {
    --state_.depth;
    state_.deactivate(previous_device_);
  }
  StreamTurn(const StreamTurn&) = delete;
  StreamTurn& operator=(const StreamTurn&) = delete;

  detail::StreamState* operator->() const { return &state_; }

 private:
  StandardFloatMode float_mode_;
  detail::StreamState& state_;
  std::scoped_lock<std::recursive_mutex> lock_;
  void* previous_device_;
};

}  // namespace dlops::core
