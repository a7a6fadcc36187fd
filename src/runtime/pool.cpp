#include "runtime/pool.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>

#include "core/log.hpp"
#include "dlops/core/error.hpp"

namespace dlops {

std::size_t core::default_pinned_cap() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 2;
}

inline namespace v1 {
namespace detail {

namespace {

using core::Request;
using core::Work;

constexpr std::size_t mebibyte = 1 << 20;
// Small blocks share segments of their own, where they cannot keep a large one from being freed.
constexpr std::size_t largest_small_block = mebibyte;
constexpr std::size_t small_segment = 2 * mebibyte;
/// A large block is cut from a range of at most this many times its size, for the same reason.
constexpr std::size_t largest_split = 4;
/// The cache is kept to twice the peak of what was in use, and this much more.
constexpr std::size_t cache_allowance = 256 * mebibyte;

std::atomic<Pool*> first_pinned = nullptr;

std::size_t aligned(std::size_t bytes) {
  return (bytes + core::scratch_alignment - 1) / core::scratch_alignment * core::scratch_alignment;
}

std::shared_ptr<core::Timeline> timeline_of(const StreamState* stream) {
  return stream != nullptr ? stream->timeline : nullptr;
}

}  // namespace

class Pool::Locked {
 public:
  explicit Locked(Pool& pool) : pool_(pool), lock_(pool.mutex_) {}
  ~Locked() { unlock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

  void give_back(std::shared_ptr<const Allocator> to, std::span<std::byte> memory,
                 const StreamState* stream) {
    pool_.stats_.reserved -= memory.size();
    returns_.push_back({std::move(to), memory, stream});
  }

  template <class Action>
  void without_lock(const Action& action) {
    unlock();
    action();
    lock_.lock();
  }

 private:
  struct Return {
    std::shared_ptr<const Allocator> allocator;
    std::span<std::byte> memory;
    const StreamState* stream;
  };

  void unlock() noexcept {
    if (lock_) lock_.unlock();
    for (const Return& each : std::exchange(returns_, {})) {
      void* const stream = each.stream != nullptr ? each.stream->handle : pool_.source_.side_stream;
      try {
        pool_.call_on_device(
            [&] { each.allocator->release(each.memory.data(), each.memory.size(), stream); },
            each.allocator == pool_.system_);
      } catch (const std::exception& failure) {
        core::log(LogLevel::debug, failure.what());
      }
    }
  }

  Pool& pool_;
  std::unique_lock<std::mutex> lock_;
  std::vector<Return> returns_;
};

Pool::Pool(core::PoolSource source)
    : source_(std::move(source)),
      system_(std::make_shared<const Allocator>(source_.system)),
      cap_(source_.cap),
      uncached_(source_.cached ? nullptr : system_),
      small_(core::scratch_alignment),
      large_(largest_small_block + 1) {
  while (source_.pinned && !first_pinned.compare_exchange_weak(next_pinned_, this)) continue;
}

void Pool::call_on_device(const std::function<void()>& call, bool waits) const {
  source_.on_device ? source_.on_device(call, waits) : call();
}

std::uint32_t Pool::slot_of(const void* block) {
  const std::uint64_t hash = reinterpret_cast<std::uintptr_t>(block) * 0x9e3779b97f4a7c15;
  return 1 + ((hash >> 32) % (std::tuple_size_v<decltype(versions_)> - 1));
}

void* Pool::allocate(std::size_t bytes, StreamState* home, Tally* tally) {
  if (void* const memory = try_allocate(bytes, home, tally)) return memory;
  const PoolStats now = stats();
  throw OutOfMemory(fmt::format(
      "cannot allocate {} bytes of {}: its pool has {} in use, {} pending and {} reserved, {} its "
      "cap of {}",
      bytes, source_.name, now.in_use, now.pending, now.reserved,
      bytes > now.cap - std::min(now.cap, now.reserved)
          ? "so there is no room below"
          : "and the system has no more, although that is below",
      now.cap));
}

void* Pool::try_allocate(std::size_t bytes, StreamState* home, Tally* tally) {
  Locked locked(*this);
  void* const memory = find_room(locked, bytes, home);
  if (memory != nullptr && tally != nullptr) ++*tally;
  return memory;
}

void* Pool::find_room(Locked& locked, std::size_t bytes, StreamState* home) {
  for (Request request = Request::polite;; request = Request::urgent) {
    if (bytes > cap_ - std::min<std::size_t>(cap_, stats_.in_use)) return nullptr;
    if (void* const memory = reuse(bytes, home)) return memory;
    const std::vector<core::SharedFence> awaited = reclaim(locked, request);
    if (void* const memory = reuse(bytes, home)) return memory;
    if (void* const memory = grow(locked, bytes, home)) return memory;
    if (shed(locked, 0) || request == Request::polite) continue;
    // A cut from a far larger range keeps that from being freed, so it is the last resort.
    if (void* const memory = reuse(false, bytes, stats_.reserved, home)) return memory;
    if (awaited.empty() && segments_on_order_ == 0) return reuse(bytes, home);
    wait_for_any(locked, awaited);
  }
}

void Pool::wait_for_any(Locked& locked, const std::vector<core::SharedFence>& fences) {
  const std::uint64_t changes = changes_;
  locked.without_lock([&] {
    while (changes == changes_ && std::ranges::none_of(fences, &core::Fence::done))
      std::this_thread::sleep_for(std::chrono::microseconds(20));
  });
}

void* Pool::reuse(std::size_t bytes, StreamState* home) {
  const bool is_small = bytes <= largest_small_block;
  return reuse(is_small, bytes, is_small ? small_segment : largest_split * bytes, home);
}

void* Pool::reuse(bool from_small, std::size_t bytes, std::size_t most, StreamState* home) {
  if (uncached_) return nullptr;
  const auto taken = arena(from_small).take(aligned(bytes), most, timeline_of(home).get());
  if (!taken) return nullptr;
  return hand_out({.memory = taken->memory,
                   .home = {timeline_of(home), taken->earlier.ticket},
                   .is_small = from_small});
}

void* Pool::grow(Locked& locked, std::size_t bytes, StreamState* home) {
  const std::shared_ptr<const Allocator> uncached = uncached_;
  const std::size_t cap = cap_;
  const bool is_small = bytes <= largest_small_block;
  std::size_t size = uncached ? bytes : aligned(bytes);
  if (size > cap) return nullptr;
  const std::size_t worth_keeping = (2 * peak_in_use_) + cache_allowance;
  if (!source_.frees_slowly || stats_.reserved > 2 * worth_keeping) shed(locked, worth_keeping);
  shed(locked, cap - size);
  if (stats_.reserved > cap - size) return nullptr;
  if (!uncached && is_small) {
    const std::size_t room = std::min({small_segment, cap - stats_.reserved, cap / 4});
    size = std::max(size, room - (room % core::scratch_alignment));
  }

  stats_.reserved += size;
  const bool in_order = uncached && home != nullptr;
  std::byte* memory = nullptr;
  std::exception_ptr failure;
  if (!uncached) ++segments_on_order_;
  locked.without_lock([&] {
    try {
      call_on_device(
          [&] {
            memory = static_cast<std::byte*>(
                (uncached ? uncached : system_)
                    ->allocate(size, in_order ? home->handle : source_.side_stream));
          },
          !in_order);
    } catch (...) {
      failure = std::current_exception();
    }
  });
  if (!uncached) --segments_on_order_;
  if (memory != nullptr || segments_on_order_ == 0) ++changes_;
  if (memory == nullptr) {
    stats_.reserved -= size;
    if (failure) std::rethrow_exception(failure);
    return nullptr;
  }
  if (failure || reinterpret_cast<std::uintptr_t>(memory) % core::scratch_alignment != 0) {
    locked.give_back(uncached ? uncached : system_, {memory, size}, in_order ? home : nullptr);
    if (failure) std::rethrow_exception(failure);
    throw InvalidArgument(
        fmt::format("the Allocator for {} returned {}, which is not aligned to {}", source_.name,
                    static_cast<void*>(memory), core::scratch_alignment));
  }

  ++stats_.system_allocations;
  stats_.peak_reserved = std::max(stats_.peak_reserved, stats_.reserved);
  ++versions_[0];
  Block block{{memory, size}, {timeline_of(home)}, {}, uncached, is_small};
  if (!uncached) block.memory = arena(is_small).add_segment(block.memory, aligned(bytes));
  if (uncached && block.home.timeline) block.home.ticket = block.home.timeline->ticket();
  return hand_out(std::move(block));
}

void* Pool::hand_out(Block block) {
  std::byte* const memory = block.memory.data();
  ++stats_.allocations;
  stats_.in_use += block.memory.size();
  peak_in_use_ = std::max(peak_in_use_, stats_.in_use);
  blocks_.emplace(memory, std::move(block));
  return memory;
}

Pool::Noted Pool::note_use(const void* address, const Work& use) {
  const std::scoped_lock lock(mutex_);
  const auto* const byte = static_cast<const std::byte*>(address);
  auto found = blocks_.upper_bound(byte);
  if (found == blocks_.begin() || (--found, byte >= found->first + found->second.memory.size()))
    return {false, {0, versions_[0]}, {}};
  Block& block = found->second;
  const std::uint32_t slot = slot_of(found->first);
  Noted noted{true, {slot, versions_[slot]}, {}};
  if (use.timeline == block.home.timeline) return noted;
  const auto same = std::ranges::find(block.uses, use.timeline, &Work::timeline);
  if (same != block.uses.end()) {
    same->ticket = std::max(same->ticket, use.ticket);
    return noted;
  }
  std::erase_if(block.uses, [](const Work& each) { return each.done(); });
  block.uses.push_back(use);
  noted.earlier = block.home;
  return noted;
}

void Pool::note_pinned_use(const void* address, const Work& use) {
  for (Pool* pool = first_pinned; pool != nullptr; pool = pool->next_pinned_)
    pool->note_use(address, use);
}

void Pool::release(void* memory, StreamState* home) noexcept {
  if (memory == nullptr) return;
  try {
    Locked locked(*this);
    auto node = blocks_.extract(static_cast<std::byte*>(memory));
    if (!node) return;
    Block& block = node.mapped();
    ++versions_[slot_of(memory)];
    ++changes_;
    stats_.in_use -= block.memory.size();
    stats_.pending += block.memory.size();
    if (block.home.timeline) block.home.ticket = block.home.timeline->ticket();
    for (Work& use : block.uses) {
      use.ticket = std::min(use.ticket, use.timeline->ticket());
      // Now, so that the block does not also wait for what that stream is given later.
      static_cast<void>(use.fence(Request::polite));
    }
    const bool was_uncached = block.allocator != nullptr;
    settle(locked, std::move(block), home);
    if (was_uncached) collect(locked);
  } catch (const std::exception& failure) {
    core::log(LogLevel::debug, failure.what());  // the device has failed, or shut down
  }
}

void Pool::settle(Locked& locked, Block block, StreamState* home) {
  std::erase_if(block.uses, [](const Work& use) { return use.done(); });
  if (block.allocator && block.home.timeline && (home == nullptr || !block.uses.empty())) {
    // The block will go back on the side stream, which is not in its home's order.
    static_cast<void>(block.home.fence(Request::polite));
    block.uses.push_back(std::exchange(block.home, {}));
  }
  if (!block.uses.empty()) {
    const Work& last = block.uses.back();
    auto& queue = pending_[last.timeline.get()];
    queue.emplace(core::Ticket{last.ticket}, std::move(block));
    return;
  }
  stats_.pending -= block.memory.size();
  if (block.allocator) {
    locked.give_back(block.allocator, block.memory, block.home.timeline ? home : nullptr);
  } else {
    arena(block.is_small).put(block.memory, std::move(block.home));
  }
}

void Pool::collect(Locked& locked) {
  for (auto each = pending_.begin(); each != pending_.end();) {
    auto& queue = each->second;
    while (!queue.empty() && queue.begin()->second.uses.back().done())
      settle(locked, std::move(queue.extract(queue.begin()).mapped()), nullptr);
    each = queue.empty() ? pending_.erase(each) : std::next(each);
  }
}

std::vector<core::SharedFence> Pool::reclaim(Locked& locked, Request request) {
  collect(locked);
  std::vector<core::SharedFence> awaited;
  for (core::Arena* const each : {&small_, &large_}) each->disown(request, awaited);
  for (const auto& [timeline, queue] : pending_) {
    const core::Ticket ticket = queue.begin()->first;
    if (core::SharedFence fence = timeline->fence_for(ticket, request)) {
      awaited.push_back(std::move(fence));
    } else if (timeline->reached(ticket)) {
      return reclaim(locked, request);  // it got there meanwhile
    }
  }
  return awaited;
}

bool Pool::shed(Locked& locked, std::size_t keep) {
  const std::size_t before = stats_.reserved;
  for (core::Arena* const each : {&large_, &small_}) {
    while (stats_.reserved > keep) {
      const std::span<std::byte> segment = each->remove_idle_segment();
      if (segment.empty()) break;
      locked.give_back(system_, segment, nullptr);
    }
  }
  return stats_.reserved < before;
}

void Pool::collect() {
  Locked locked(*this);
  collect(locked);
}

PoolStats Pool::stats() {
  Locked locked(*this);
  collect(locked);
  stats_.cap = cap_;
  return stats_;
}

void Pool::trim(std::size_t keep) {
  Locked locked(*this);
  reclaim(locked, Request::urgent);
  shed(locked, keep);
}

void Pool::set_cap(std::size_t bytes) {
  cap_ = bytes;
  trim(bytes);
}

void Pool::set_allocator(Allocator allocator) {
  std::shared_ptr<const Allocator> next = source_.cached ? nullptr : system_;
  if (allocator.allocate) next = std::make_shared<const Allocator>(std::move(allocator));
  {
    const std::scoped_lock lock(mutex_);
    uncached_.swap(next);
  }
  trim(0);
}

}  // namespace detail
}  // namespace v1

}  // namespace dlops
