#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "dlops/core/view.hpp"
#include "dlops/runtime/stream.hpp"

namespace dlops::inline v1 {

namespace detail {
class Pool;
}  // namespace detail

/// In bytes, but for the counts of allocations.
struct PoolStats {
  std::size_t in_use = 0;
  /// Released, but kept from reuse until a copy, another stream or a graph is done with it.
  std::size_t pending = 0;
  /// All that the pool has taken from the system: the two above, and its cache.
  std::size_t reserved = 0;
  std::size_t peak_reserved = 0;
  std::size_t cap = 0;
  std::uint64_t allocations = 0;
  /// Those that had to go to CUDA, the operating system or an Allocator.
  std::uint64_t system_allocations = 0;
};

/// A framework's source of device memory. Both functions work in the order of `cuda_stream`, as
/// cudaMallocAsync and cudaFreeAsync do; on the CPU it is null. Any thread may call them.
struct Allocator {
  /// Memory aligned to 256 bytes, or null if there is none.
  std::function<void*(std::size_t bytes, void* cuda_stream)> allocate{};
  /// Its stream need not be `allocate`'s, but no other one still uses the memory.
  std::function<void(void* memory, std::size_t bytes, void* cuda_stream)> release{};
};

/// Refers to one of the process's pools.
class DLOPS_API MemoryPool {
 public:
  /// Where a device's tensors and scratch come from.
  static MemoryPool of(Device device);
  /// Where `Tensor::pinned` and the buffers of transfers come from. All GPUs share one. The CPU's
  /// holds ordinary memory.
  static MemoryPool pinned(Device device);

  [[nodiscard]] PoolStats stats() const;

  /// Limits `reserved`, and trims down to it. An allocation that finds no room below the cap waits
  /// for pending memory, and failing that throws OutOfMemory. At first a pinned pool may take half
  /// of the machine's memory, and the others all.
  void set_cap(std::size_t bytes) const;

  /// Gives cached memory back to the system, until at most `keep` bytes are reserved. CUDA frees
  /// pinned memory only once the GPU is idle.
  void trim(std::size_t keep = 0) const;

  /// Passes each later allocation on to `allocator`, uncached. An empty one restores dlops's own.
  /// Memory always returns to where it came from. Not for a pinned pool.
  void set_allocator(Allocator allocator) const;

 private:
  explicit MemoryPool(detail::Pool& pool) : pool_(&pool) {}

  detail::Pool* pool_;
};

/// Tells the pool that the program's own kernel or copy on `stream` uses a tensor of another
/// stream. Call it before enqueueing that. dlops's ops and transfers do so themselves.
DLOPS_API void note_use(const Stream& stream, const ConstTensorView& view);

/// What `prefetch_managed` has done.
enum class Migration : std::uint8_t {
  not_needed,  ///< The stream is the CPU's, or the view is empty.
  prefetched,  ///< The pages move in the stream's order.
  attached,    ///< The GPU cannot prefetch, so the whole allocation now belongs to the stream.
};

/// Readies managed memory for ops on `stream`, which otherwise fault its pages in one by one.
/// Throws Unsupported if the GPU cannot prefetch and the stream is the legacy one, to which nothing
/// can be attached.
DLOPS_API Migration prefetch_managed(const Stream& stream, const ConstTensorView& view);
/// The same towards `destination`, which is the stream's device or the CPU.
DLOPS_API Migration prefetch_managed(const Stream& stream, const ConstTensorView& view,
                                     Device destination);

}  // namespace dlops::inline v1
