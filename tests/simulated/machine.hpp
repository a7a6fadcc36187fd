#pragma once

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>

#include "core/stream_state.hpp"

namespace dlops::test {

/// The simulated GPU's address space and abilities.
class Machine {
 public:
  /// Never destroyed, since a queue may still be running at exit.
  static Machine& get() {
    static auto* const machine = new Machine;
    return *machine;
  }

  void* allocate(std::size_t bytes, core::MemoryKind kind) {
    std::this_thread::sleep_for(allocation_time.load());
    void* memory = nullptr;
    if (posix_memalign(&memory, core::scratch_alignment, bytes) != 0) return nullptr;
    const std::scoped_lock lock(mutex_);
    regions_[static_cast<std::byte*>(memory)] = {bytes, kind};
    return memory;
  }

  void release(void* memory) {
    const std::scoped_lock lock(mutex_);
    regions_.erase(static_cast<std::byte*>(memory));
    std::free(memory);
  }

  core::MemoryKind kind_at(const std::byte* address) {
    const std::scoped_lock lock(mutex_);
    const auto found = regions_.lower_bound(address);
    const bool inside = found != regions_.end() && address < found->first + found->second.first;
    return inside ? found->second.second : core::MemoryKind::pageable;
  }

  bool prefetches = true;
  std::atomic<std::chrono::milliseconds> allocation_time{};

 private:
  std::mutex mutex_;
  std::map<const std::byte*, std::pair<std::size_t, core::MemoryKind>, std::greater<>> regions_;
};

}  // namespace dlops::test
