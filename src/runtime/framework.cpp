#include "dlops/runtime/framework.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include "dlops/core/error.hpp"
#include "runtime/default_streams.hpp"

namespace dlops::inline v1 {

struct Framework::State {
  using Streams = std::vector<Stream>;

  /// A snapshot, so that no lock is held while a stream is waited for.
  std::shared_ptr<const Streams> known() {
    const std::scoped_lock lock(mutex);
    return streams;
  }

  Stream borrowed(Device gpu, void* handle) {
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find_if(*streams, [&](const Stream& stream) {
      return stream.device() == gpu && stream.native_handle() == handle;
    });
    if (found != streams->end()) return *found;
    auto more = std::make_shared<Streams>(*streams);
    more->push_back(Stream::borrow(gpu, handle));
    streams = more;
    return more->back();
  }

  FrameworkHooks hooks;
  std::mutex mutex;
  std::shared_ptr<const Streams> streams = std::make_shared<Streams>();
};

Framework::Framework(FrameworkHooks hooks) : state_(std::make_shared<State>()) {
  state_->hooks = std::move(hooks);
}

Stream Framework::stream(Device device) const {
  const FrameworkHooks& hooks = state_->hooks;
  if (device.kind == DeviceKind::cpu) {
    const int threads = hooks.threads ? hooks.threads() : 0;
    if (threads == 0) return Stream::per_thread(device);
    thread_local std::optional<Stream> own;
    if (!own || own->threads() != threads) own = Stream(device, {.threads = threads});
    return *own;
  }
  void* const handle = hooks.current_stream ? hooks.current_stream(device) : nullptr;
  return reinterpret_cast<std::uintptr_t>(handle) == core::per_thread_handle
             ? Stream::per_thread(device)
             : state_->borrowed(device, handle);
}

void Framework::check(Device device) const {
  if (device.kind == DeviceKind::cpu) return;
  const auto streams = state_->known();
  for (const Stream& stream : *streams) {
    if (stream.device() == device) stream.check();
  }
}

bool Framework::allocates() const noexcept { return static_cast<bool>(state_->hooks.allocate); }

std::shared_ptr<void> Framework::allocate(std::size_t bytes, Device device) const {
  if (bytes == 0) return nullptr;
  std::shared_ptr<void> memory = state_->hooks.allocate(bytes, device);
  if (memory == nullptr) {
    throw OutOfMemory(
        fmt::format("the framework has no {} bytes of scratch on {}", bytes, to_string(device)));
  }
  return memory;
}

}  // namespace dlops::inline v1
