#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <unordered_map>
#include <vector>

#include "core/workspace.hpp"
#include "cuda/runtime/gpu.hpp"

namespace dlops::cuda {

/// Counters that kernels use to find their last block or to hand work over. They are 0 between
/// ops: whoever raises one puts it back.
inline constexpr int counter_count = 4096;
/// The handover flags lie apart, so that an op that failed half-way cannot leave one raised.
inline constexpr int first_handover_flag = 8;

/// The memory that successive ops on a stream reuse. A graph has its own, which lives as long as
/// the graph does, so that replays are safe from whatever the stream does later.
struct WorkingMemory {
  std::vector<std::span<std::byte>> scratch;  ///< by level
  unsigned* counters = nullptr;
};

/// Owned by a CUDA graph. CUDA destroys it on a thread that may not call CUDA.
struct GraphMemory : WorkingMemory {
  GraphMemory() = default;
  ~GraphMemory();
  GraphMemory(const GraphMemory&) = delete;
  GraphMemory& operator=(const GraphMemory&) = delete;

  /// The graph's memory is pending in the pool until this ends.
  std::shared_ptr<core::Timeline> timeline;
  /// Of streams that were destroyed during the capture, when no last fence could be recorded.
  std::vector<std::shared_ptr<core::Timeline>> unfinished;
  std::shared_ptr<const ErrorRecord> error;
};

class CudaStream final : public detail::StreamState {
 public:
  CudaStream(Gpu& on, Priority priority, std::optional<void*> borrowed);
  ~CudaStream() override;

  void* activate() override;
  void deactivate(void* previous) noexcept override {
    gpu.restore(static_cast<CUcontext>(previous));
  }
  void* allocate(std::size_t bytes) override;
  void release(void* memory) noexcept override;
  std::byte* scratch(std::size_t level, std::size_t bytes) override;
  void check_values(const core::ViewedValues& values) override;
  void throw_recorded_error() override;
  void copy(const ConstTensorView& source, const TensorView& destination) override;
  void copy_rows(const core::RowCopy& rows) override;
  void process(core::RegionStep step, std::span<const core::Region> regions,
               const std::string& call) override;

  [[nodiscard]] bool capturing() const override;
  [[nodiscard]] bool serves_this_thread() const override;
  [[nodiscard]] bool can_take_fence() const override;
  std::shared_ptr<const core::Fence> new_fence(bool timed) override;
  [[nodiscard]] bool idle() const override;
  void wait_for(const core::Fence& fence) override;
  void delay(std::chrono::nanoseconds time) override;

  [[nodiscard]] core::MemoryKind kind_of(std::span<const std::byte> memory) const override;
  void transfer(const void* source, void* destination, std::size_t bytes) override;
  bool try_prefetch(std::span<const std::byte> memory, bool to_host) override;
  bool try_attach(std::span<const std::byte> memory) override;

  void begin_capture() override;
  std::function<void()> end_capture() override;
  void abandon_capture() noexcept override;

  [[nodiscard]] cudaStream_t native() const { return static_cast<cudaStream_t>(handle); }
  unsigned* counters();
  /// The branches of a Graph share their origin's.
  ErrorRecord error_record();
  /// For an update that is made whole or not at all: no other branch can change it meanwhile.
  const DeviceErrorState* steady_error_state();

  /// Enqueues a kernel that begins with `await_inputs()`.
  void launch(const void* kernel, dim3 grid, int block_threads, int shared_bytes,
              void** arguments) const;

  template <class... Arguments>
  void launch(void (*kernel)(Arguments...), std::int64_t blocks, int block_threads,
              const std::type_identity_t<Arguments>&... arguments) const {
    void* pointers[] = {const_cast<Arguments*>(&arguments)...};
    launch(reinterpret_cast<const void*>(kernel), grid_of(blocks), block_threads, 0, pointers);
  }

  /// Enqueues clusters of blocks along x. They start when the predecessor has ended, and so spread
  /// evenly. False if this stream has no room for one.
  [[nodiscard]] bool launch_clusters(const void* kernel, dim3 grid, int cluster_blocks,
                                     int block_threads, void** arguments) const;

  /// Enqueues a kernel whose blocks wait for each other. It starts when its predecessor has ended
  /// and the GPU has room for all of them. False if this stream can never have that room.
  [[nodiscard]] bool launch_at_once(const void* kernel, dim3 grid, int block_threads,
                                    int shared_bytes, void** arguments) const;

  static dim3 grid_of(std::int64_t blocks) {
    if (blocks > std::numeric_limits<int>::max()) refuse_grid(blocks);
    return {static_cast<unsigned>(blocks)};
  }

  /// A grid for a kernel that strides over `tasks`: enough blocks to fill the GPU, and no more.
  [[nodiscard]] std::int64_t resident_blocks(std::int64_t tasks, int per_multiprocessor = 8) const {
    return std::clamp<std::int64_t>(tasks, 1,
                                    std::int64_t{gpu.multiprocessors} * per_multiprocessor);
  }

  Gpu& gpu;
  /// cuBLAS's and cuDNN's handles, once they have been needed.
  std::shared_ptr<void> blas, dnn;

 private:
  [[noreturn]] static void refuse_grid(std::int64_t blocks);
  void release_unreleased();
  /// Only while no other thread can begin to capture the stream.
  void wait() const;
  /// Usable on any stream at once, and kept until `user` ends or the memory is released.
  void* allocate_for(const std::shared_ptr<core::Timeline>& user, std::size_t bytes);
  void* allocate_for(GraphMemory& graph, std::size_t bytes);
  [[nodiscard]] bool is_legacy() const { return handle == nullptr || native() == cudaStreamLegacy; }
  /// With the GPU current.
  [[nodiscard]] bool is_capturing_now() const;
  void dismiss_stand_in();
  /// Null unless the stream is being captured.
  GraphMemory* graph_memory();
  [[nodiscard]] CUfunction function_of(const void* kernel, bool has_dynamic_memory) const;
  [[nodiscard]] CUlaunchConfig config_of(dim3 grid, int block_threads, int shared_bytes,
                                         std::span<CUlaunchAttribute> attributes) const;

  bool owned_;
  /// Set for cudaStreamPerThread, which names another stream on every other thread.
  std::optional<std::thread::id> only_thread_;
  std::optional<void*> legacy_handle_;  ///< while another stream stands in for it
  bool known_uncaptured_ = false;       ///< for the rest of this turn
  mutable std::unordered_map<const void*, CUfunction> functions_;
  WorkingMemory direct_;
  std::shared_ptr<const ErrorRecord> error_;
  std::vector<void*> unreleased_;      ///< released on a foreign thread, or in a failed capture
  GraphMemory* graph_ = nullptr;       ///< valid only during the capture `capture_id_`
  unsigned long long capture_id_ = 0;  // NOLINT(google-runtime-int): CUDA's type
};

inline CudaStream& stream_of(detail::StreamState& state) { return static_cast<CudaStream&>(state); }
inline CudaStream& stream_of(const core::Workspace& workspace) {
  return stream_of(workspace.stream());
}

}  // namespace dlops::cuda
