#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "cuda/runtime/gpu.hpp"

namespace dlops::cuda {

/// A stream borrows a library's handle for life, and keeps it in `held`. None is ever destroyed, as
/// that synchronizes the device.
template <class Context>
Context* borrow_handle(std::shared_ptr<void>& held, const Gpu& gpu, void (*create)(Context**)) {
  if (held) return static_cast<Context*>(held.get());
  struct Spares {
    std::mutex mutex;
    std::multimap<int, Context*> by_gpu;
  };
  static auto* const spares = new Spares;
  Context* handle = nullptr;
  {
    const std::scoped_lock lock(spares->mutex);
    if (const auto spare = spares->by_gpu.extract(gpu.index)) handle = spare.mapped();
  }
  if (handle == nullptr) create(&handle);
  held.reset(handle, [index = gpu.index](Context* done) {
    const std::scoped_lock lock(spares->mutex);
    spares->by_gpu.emplace(index, done);
  });
  return handle;
}

}  // namespace dlops::cuda
