#include <fmt/core.h>
#include <algorithm>

#include "core/backend.hpp"
#include "dlops/core/error.hpp"
#include "runtime/default_streams.hpp"
#include "runtime/health.hpp"
#include "runtime/ledger.hpp"
#include "runtime/staging.hpp"

namespace dlops {

const core::Backend& core::backend_of(Device device) {
  if (device == Device::cpu()) return cpu_backend;
  if (device.kind == DeviceKind::cuda) return cuda_backend;
  throw InvalidArgument(fmt::format("there is no device {}", to_string(device)));
}

inline namespace v1 {

namespace {

/// One for each device, so that every call meets the same scratch, errors and downloads.
class DefaultStreams {
 public:
  explicit DefaultStreams(std::uintptr_t handle) : handle_(reinterpret_cast<void*>(handle)) {}

  Stream of(Device device) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(streams_, device, &Stream::device);
    if (found != streams_.end()) return *found;
    return streams_.emplace_back(device.kind == DeviceKind::cuda ? Stream::borrow(device, handle_)
                                                                 : Stream(device));
  }

 private:
  void* handle_;
  std::mutex mutex_;
  std::vector<Stream> streams_;
};

}  // namespace

detail::StreamState::StreamState(Device on, int thread_count, Pool& device_pool, Pool& pinned_pool)
    : device(on),
      threads(thread_count),
      pool(device_pool),
      pinned(pinned_pool),
      timeline(on == Device::cpu() ? nullptr : std::make_shared<core::Timeline>(*this)),
      ledger(std::make_unique<core::Ledger>(*this)) {}

detail::StreamState::~StreamState() = default;

int cuda_device_count() { return core::cuda_backend.device_count(); }

Device best_device() { return cuda_device_count() > 0 ? Device::cuda() : Device::cpu(); }

std::string device_name(Device device) {
  return core::backend_of(device).device_name(device.index);
}

Stream::Stream(Device device, const StreamOptions& options) {
  if (options.threads < 0 || options.threads > max_threads) {
    throw InvalidArgument(fmt::format("Stream: threads must be between 0 and {}, not {}",
                                      max_threads, options.threads));
  }
  if (options.priority > Priority::highest) {
    throw InvalidArgument(fmt::format("Stream: priority has the unknown value {}",
                                      static_cast<int>(options.priority)));
  }
  state_ = core::backend_of(device).make_stream(device.index, options, std::nullopt);
  core::warn_if_ecc_is_off(device);
}

Stream Stream::borrow(Device device, void* cuda_stream) {
  if (device.kind != DeviceKind::cuda) {
    throw InvalidArgument("Stream::borrow: device must be a GPU; the CPU has no streams to borrow");
  }
  Stream stream(core::backend_of(device).make_stream(device.index, {}, cuda_stream));
  core::warn_if_ecc_is_off(device);
  return stream;
}

Stream Stream::legacy(Device device) {
  static auto* const streams = new DefaultStreams(core::legacy_handle);  // outlives CUDA's shutdown
  return streams->of(device);
}

Stream Stream::per_thread(Device device) {
  thread_local DefaultStreams streams(core::per_thread_handle);
  return streams.of(device);
}

Device Stream::device() const noexcept { return state_->device; }

int Stream::threads() const noexcept { return state_->threads; }

void* Stream::native_handle() const noexcept { return state_->handle; }

void Stream::synchronize() const {
  core::Ticket ticket = 0;
  core::SharedFence end;
  {
    const core::StreamTurn turn(*this);
    if (turn->capturing())
      throw InvalidArgument("a stream cannot be synchronized while it is being captured");
    if (turn->timeline) {
      ticket = turn->timeline->ticket();
      end = turn->timeline->record();
    }
  }
  if (end) {
    // Outside a turn, so that other threads can go on enqueueing. They may also begin a capture,
    // which a wait for the stream itself would ruin.
    end->wait();
    state_->timeline->arrive(ticket);
    core::Landing::land_all_of(*state_);
  }
  state_->pool.collect();  // so that a framework's allocator gets its memory back
  check();
}

void Stream::check() const { core::StreamTurn(*this)->throw_recorded_error(); }

}  // namespace v1

}  // namespace dlops
