#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "dlops/runtime/memory.hpp"
#include "runtime/arena.hpp"

namespace dlops::core {

/// Where a pool's memory comes from.
struct PoolSource {
  std::string name;  ///< such as "memory on cuda:0"
  std::size_t cap;
  /// Its memory is usable on any stream at once, and comes back only when none uses it.
  Allocator system;
  bool cached = true;
  bool pinned = false;
  /// Whether giving memory back can block, so that it is put off for longer.
  bool frees_slowly = false;
  /// For an Allocator's calls that belong to no stream of the program's.
  void* side_stream = nullptr;
  /// Runs a call to an Allocator with the device current, and then waits for `side_stream` if told.
  std::function<void(const std::function<void()>& call, bool waits)> on_device{};
};

/// Half of the machine's memory.
std::size_t default_pinned_cap();

}  // namespace dlops::core

namespace dlops::inline v1::detail {

/// Hands out blocks, and knows which streams and graphs use each. A released block is *pending*
/// until they are done with it, but for its *home* stream, which the Arena sees to.
class Pool {
 public:
  /// That a use has been noted, for as long as no block has come or gone at that address.
  struct Receipt {
    std::uint32_t slot = 0;
    std::uint32_t version = 0;
  };

  /// A pool is never destroyed.
  explicit Pool(core::PoolSource source);

  /// A caller's count of blocks. It rises as a block is handed out, so that a thread which then
  /// finds no room knows of that block.
  using Tally = std::atomic<std::int64_t>;

  /// In the order of `home`, which is not being captured. Without one, usable on any stream.
  void* allocate(std::size_t bytes, StreamState* home, Tally* tally = nullptr);
  /// Null instead of OutOfMemory.
  void* try_allocate(std::size_t bytes, StreamState* home, Tally* tally = nullptr);
  /// `home` is what it was allocated with, or null if that stream cannot be used now.
  void release(void* memory, StreamState* home) noexcept;

  struct Noted {
    bool found;  ///< whether the address lies in a block
    Receipt receipt;
    core::Work earlier;  ///< what the user has to wait for, on the block's old contents
  };
  /// A `use` with the last ticket lasts until the block is released.
  Noted note_use(const void* address, const core::Work& use);
  /// For whichever pinned pool has the address.
  static void note_pinned_use(const void* address, const core::Work& use);
  [[nodiscard]] bool holds(Receipt receipt) const {
    return versions_[receipt.slot].load(std::memory_order_relaxed) == receipt.version;
  }

  /// Moves on the pending blocks whose users are done.
  void collect();
  PoolStats stats();
  [[nodiscard]] std::size_t cap() const { return cap_; }
  [[nodiscard]] bool is_pinned() const { return source_.pinned; }
  void set_cap(std::size_t bytes);
  void trim(std::size_t keep);
  void set_allocator(Allocator allocator);

 private:
  struct Block {
    std::span<std::byte> memory;
    core::Work home{};  ///< its ticket is of the old contents, and after release of the block's own
    std::vector<core::Work> uses{};
    std::shared_ptr<const Allocator> allocator{};  ///< null if it is from an arena
    bool is_small = false;
  };
  /// The pool's lock. Memory is given back after it, since that can block or call the program.
  class Locked;

  void* find_room(Locked& locked, std::size_t bytes, StreamState* home);
  void* reuse(std::size_t bytes, StreamState* home);
  void* reuse(bool from_small, std::size_t bytes, std::size_t most, StreamState* home);
  void* grow(Locked& locked, std::size_t bytes, StreamState* home);
  void* hand_out(Block block);
  void settle(Locked& locked, Block block, StreamState* home);
  /// Also ends the arenas' ownerships. Returns the fences that more is waiting for.
  std::vector<core::SharedFence> reclaim(Locked& locked, core::Request request);
  /// Until one of them is done, or a block is released, or a segment arrives.
  void wait_for_any(Locked& locked, const std::vector<core::SharedFence>& fences);
  void collect(Locked& locked);
  /// Returns whether it gave anything back.
  bool shed(Locked& locked, std::size_t keep);
  void call_on_device(const std::function<void()>& call, bool waits) const;
  core::Arena& arena(bool is_small) { return is_small ? small_ : large_; }
  static std::uint32_t slot_of(const void* block);

  const core::PoolSource source_;
  const std::shared_ptr<const Allocator> system_;
  std::atomic<std::size_t> cap_;
  std::atomic<std::uint64_t> changes_ = 0;  ///< that `wait_for_any` waits for
  Pool* next_pinned_ = nullptr;

  std::mutex mutex_;
  std::shared_ptr<const Allocator> uncached_;  ///< if set, every allocation goes to it
  core::Arena small_, large_;
  std::map<const std::byte*, Block> blocks_;
  std::map<core::Timeline*, std::multimap<core::Ticket, Block>> pending_;  ///< by their last use
  PoolStats stats_;
  std::size_t peak_in_use_ = 0;
  int segments_on_order_ = 0;  ///< reserved, while the system still allocates them
  /// Slot 0 is for addresses in no block.
  std::array<std::atomic<std::uint32_t>, 4096> versions_{};
};

}  // namespace dlops::inline v1::detail
