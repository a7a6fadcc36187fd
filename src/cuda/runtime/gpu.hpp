#pragma once

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <string>
#include <vector>

#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/error_record.hpp"
#include "cuda/runtime/spares.hpp"
#include "cuda/runtime/status.hpp"
#include "dlops/runtime/memory.hpp"

namespace dlops::cuda {

int gpu_count();

/// What the streams of one GPU share. Created on first use, and never destroyed, because calling
/// CUDA after `main` is undefined. Its functions need the GPU to be current.
class Gpu {
 public:
  /// Throws DeviceError if there is no such GPU.
  static Gpu& at(int index);

  /// Makes the GPU current on this thread, and returns the context that was.
  [[nodiscard]] CUcontext activate() const;
  void restore(CUcontext previous) const noexcept;

  [[nodiscard]] cudaStream_t create_stream(Priority priority) const;
  /// One for all GPUs.
  [[nodiscard]] detail::Pool& pinned_pool() const;
  /// For memory that no stream is using. It has been done on return.
  void zero_now(void* memory, std::size_t bytes) const;

  /// A cleared record. It goes to `spare_records` once nothing can write to it.
  ErrorRecord take_error_record();
  void clear(ErrorRecord record);

  /// For a kernel whose shared memory is all dynamic.
  void allow_all_shared_memory(const void* kernel) const {
    check(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, max_shared_bytes),
        "set up a kernel");
  }

  /// To this build, a Hopper that runs code for an older GPU than Ampere is none.
  [[nodiscard]] bool is_hopper() const { return capability == 90 && has_mma; }

  /// They came with early launches, in Hopper.
  [[nodiscard]] bool has_clusters() const { return launches_early; }

  /// The blocks of an early launch take whatever room is free, and would pile up on the
  /// multiprocessors that come free first. With this much shared memory, none holds more than its
  /// share: CUDA's own part of each block's memory tips one more over the edge.
  [[nodiscard]] int spreading_shared_bytes(int needed, std::int64_t blocks) const {
    const std::int64_t share = numerics::ceil_div(blocks, multiprocessors);
    return std::max(
        needed, launches_early ? static_cast<int>(multiprocessor_shared_bytes / (share + 1)) : 0);
  }

  int index;
  std::string name, bus_id;
  bool ecc_enabled = false;
  int capability = 0;       ///< 90 for 9.0
  bool has_mma = false;     ///< whether its code in this build has `add_product`
  bool prefetches = false;  ///< managed memory
  int multiprocessors = 0;
  int max_shared_bytes = 0;  ///< for a block
  int multiprocessor_shared_bytes = 0;
  /// Whether this build's kernels, on this GPU, wait for their predecessor themselves, so that
  /// they may be launched before it has ended.
  bool launches_early = false;
  bool launches_at_once = false;  ///< whether it has cooperative launches
  detail::Pool* pool = nullptr;
  Spares<cudaEvent_t> events, timed_events;
  Spares<cudaStream_t> stand_ins;  ///< for the legacy stream during a capture
  Spares<ErrorRecord> spare_records;
  OrphanedRecords orphans;
  std::mutex reporting;  ///< so that one stream alone throws an orphan's error

 private:
  explicit Gpu(int device);
  void create_pool(const cudaDeviceProp& card);
  /// Usable once the side stream gets there. Null if CUDA has no more.
  [[nodiscard]] void* try_allocate(std::size_t bytes) const;
  /// Outside the pool, where it would keep a segment or a framework's block from being freed.
  [[nodiscard]] void* allocate_for_ever(std::size_t bytes) const;

  CUcontext context_ = nullptr;          ///< the primary one, which the runtime uses
  cudaMemPool_t system_pool_ = nullptr;  ///< null if the GPU has none
  cudaStream_t side_stream_ = nullptr;
};

class CurrentGpu {
 public:
  explicit CurrentGpu(const Gpu& gpu) : gpu_(gpu), previous_(gpu.activate()) {}
  ~CurrentGpu() { gpu_.restore(previous_); }
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;

 private:
  const Gpu& gpu_;
  CUcontext previous_;
};

/// Any kernel of this build, to ask which architecture it was compiled for.
const void* probe_kernel();

}  // namespace dlops::cuda
