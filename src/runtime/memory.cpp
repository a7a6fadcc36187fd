#include <fmt/core.h>

#include "core/backend.hpp"
#include "dlops/core/error.hpp"
#include "runtime/ledger.hpp"

namespace dlops::inline v1 {

namespace {

void check_view(std::string_view caller, const Stream& stream, const ConstTensorView& view) {
  if (!view.present()) throw InvalidArgument(fmt::format("{}: view is required", caller));
  if (view.device() != stream.device()) {
    throw InvalidArgument(fmt::format("{}: view is on {}, but the stream is on {}", caller,
                                      to_string(view.device()), to_string(stream.device())));
  }
}

}  // namespace

MemoryPool MemoryPool::of(Device device) {
  return MemoryPool(core::backend_of(device).device_pool(device.index));
}

MemoryPool MemoryPool::pinned(Device device) {
  return MemoryPool(core::backend_of(device).pinned_pool(device.index));
}

PoolStats MemoryPool::stats() const { return pool_->stats(); }

void MemoryPool::set_cap(std::size_t bytes) const { pool_->set_cap(bytes); }

void MemoryPool::trim(std::size_t keep) const { pool_->trim(keep); }

void MemoryPool::set_allocator(Allocator allocator) const {
  if (pool_->is_pinned()) throw InvalidArgument("set_allocator: a pinned pool takes no allocator");
  if (!allocator.allocate != !allocator.release)
    throw InvalidArgument("set_allocator: an Allocator needs both allocate and release");
  pool_->set_allocator(std::move(allocator));
}

void note_use(const Stream& stream, const ConstTensorView& view) {
  const core::StreamTurn turn(stream);
  if (view.present() && view.device() == Device::cpu() && turn->timeline) {
    turn->pinned.note_use(view.data(), turn->ledger->lasting_use());
    return;
  }
  check_view("note_use", stream, view);
  turn->ledger->note_use(view);
}

Migration prefetch_managed(const Stream& stream, const ConstTensorView& view) {
  return prefetch_managed(stream, view, stream.device());
}

Migration prefetch_managed(const Stream& stream, const ConstTensorView& view, Device destination) {
  check_view("prefetch_managed", stream, view);
  if (destination != stream.device() && destination != Device::cpu()) {
    throw InvalidArgument(fmt::format("prefetch_managed: destination must be the CPU or {}, not {}",
                                      to_string(stream.device()), to_string(destination)));
  }
  const core::StreamTurn turn(stream);
  if (turn->capturing()) throw InvalidArgument("prefetch_managed cannot be captured in a graph");
  if (!turn->timeline || view.numel() == 0) return Migration::not_needed;
  const std::span<const std::byte> memory = core::reach_of(view);
  if (turn->kind_of(memory) != core::MemoryKind::managed)
    throw InvalidArgument("prefetch_managed: view does not lie in memory from cudaMallocManaged");
  if (turn->try_prefetch(memory, destination == Device::cpu())) return Migration::prefetched;
  if (turn->try_attach(memory)) return Migration::attached;
  throw Unsupported(fmt::format(
      "prefetch_managed: {} cannot prefetch, and memory cannot be attached to the legacy default "
      "stream; use any other stream",
      to_string(stream.device())));
}

}  // namespace dlops::inline v1
