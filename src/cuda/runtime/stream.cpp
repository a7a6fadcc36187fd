#include <fmt/core.h>

#include "core/log.hpp"
#include "core/lowering/copy.hpp"
#include "cuda/kernels.hpp"
#include "cuda/runtime/fence.hpp"
#include "cuda/runtime/stream.hpp"
#include "dlops/core/error.hpp"
#include "runtime/capture.hpp"
#include "runtime/pool.hpp"

namespace dlops::cuda {

namespace {

constexpr std::size_t counter_bytes = counter_count * sizeof(unsigned);

void warn_of(const HostError& unseen) {
  try {
    unseen.throw_error();
  } catch (const Error& error) {
    core::log(
        LogLevel::warn,
        fmt::format("a stream was destroyed with an error that nobody saw: {}", error.what()));
  }
}

}  // namespace

CudaStream::CudaStream(Gpu& on, Priority priority, std::optional<void*> borrowed)
    : StreamState(Device::cuda(on.index), 1, *on.pool, on.pinned_pool()),
      gpu(on),
      owned_(!borrowed) {
  handle = borrowed.value_or(nullptr);
  has_tensor_cores = gpu.has_mma;
  has_hopper_math = gpu.is_hopper();
  if (native() == cudaStreamPerThread) only_thread_ = std::this_thread::get_id();
  if (!owned_) return;
  const CurrentGpu current(gpu);
  handle = gpu.create_stream(priority);
}

CudaStream::~CudaStream() {
  timeline->set_stream(nullptr);
  try {
    const CurrentGpu current(gpu);
    const RelaxedCapture relaxed;
    if (!serves_this_thread()) {
      check(cudaDeviceSynchronize(), "finish a stream's work");
      only_thread_.reset();
    }
    for (const std::span<std::byte> memory : direct_.scratch) unreleased_.push_back(memory.data());
    unreleased_.push_back(direct_.counters);
    release_unreleased();
    if (GraphMemory* const graph = graph_memory()) {
      graph->unfinished.push_back(timeline);
    } else {
      timeline->end(new_fence(false));
    }
    blas.reset();
    dnn.reset();
    if (error_ && capturing()) {
      error_record();  // the graph keeps it, as earlier kernels may still write to it
    } else if (error_) {
      wait();  // the record goes to another stream next
      if (error_->flagged()) {
        warn_of(*error_->host);
        gpu.clear(*error_);
      }
    }
    if (error_.use_count() > 1) gpu.orphans.adopt(error_);
    pool.collect();
    if (owned_) ignore(cudaStreamDestroy(native()));
  } catch (const std::exception& failure) {
    core::log(LogLevel::debug, failure.what());
  }
}

bool CudaStream::serves_this_thread() const {
  return !only_thread_ || *only_thread_ == std::this_thread::get_id();
}

void* CudaStream::activate() {
  if (!serves_this_thread()) {
    throw InvalidArgument(
        "a stream that borrows cudaStreamPerThread can be used only by the thread that borrowed "
        "it");
  }
  known_uncaptured_ = false;
  return gpu.activate();
}

void* CudaStream::allocate_for(const std::shared_ptr<core::Timeline>& user, std::size_t bytes) {
  void* const memory = pool.allocate(bytes, nullptr);
  pool.note_use(memory, {user, core::last_ticket});
  return memory;
}

void* CudaStream::allocate_for(GraphMemory& graph, std::size_t bytes) {
  void* const memory = allocate_for(graph.timeline, bytes);
  pool.release(memory, nullptr);
  return memory;
}

void* CudaStream::allocate(std::size_t bytes) {
  // A graph may be replayed anywhere, so it cannot have memory that earlier work may still use.
  if (is_capturing_now()) return allocate_for(timeline, bytes);
  timeline->check_in();
  release_unreleased();
  return pool.allocate(bytes, this);
}

void CudaStream::release(void* memory) noexcept {
  if (memory == nullptr) return;
  try {
    const std::scoped_lock lock(mutex);
    unreleased_.push_back(memory);
    if (serves_this_thread()) release_unreleased();
  } catch (const std::exception& failure) {
    core::log(LogLevel::debug, failure.what());
  }
}

void CudaStream::release_unreleased() {
  if (unreleased_.empty()) return;
  const CurrentGpu current(gpu);
  GraphMemory* const graph = graph_memory();
  for (void* const memory : std::exchange(unreleased_, {})) {
    // The replays may still use it. Graph::capture sees for itself what they do.
    if (graph != nullptr && !capture) pool.note_use(memory, {graph->timeline, core::last_ticket});
    pool.release(memory, graph != nullptr ? nullptr : this);
  }
  // No other thread could ask for this later.
  if (only_thread_ && graph == nullptr)
    timeline->fence_for(timeline->ticket(), core::Request::urgent);
}

std::byte* CudaStream::scratch(std::size_t level, std::size_t bytes) {
  GraphMemory* const graph = graph_memory();
  auto& levels = graph != nullptr ? graph->scratch : direct_.scratch;
  if (levels.size() <= level) levels.resize(level + 1);
  std::span<std::byte>& memory = levels[level];
  if (memory.size() >= bytes) return memory.data();
  if (graph != nullptr) {
    // Earlier nodes keep the old block, so doubling bounds the total.
    bytes = std::max(bytes, 2 * memory.size());
    memory = {static_cast<std::byte*>(allocate_for(*graph, bytes)), bytes};
  } else {
    release(std::exchange(memory, {}).data());
    memory = {static_cast<std::byte*>(allocate(bytes)), bytes};
  }
  return memory.data();
}

unsigned* CudaStream::counters() {
  GraphMemory* const graph = graph_memory();
  unsigned*& memory = graph != nullptr ? graph->counters : direct_.counters;
  if (memory == nullptr) {
    void* const taken = graph != nullptr ? allocate_for(*graph, counter_bytes)
                                         : allocate_for(timeline, counter_bytes);
    gpu.zero_now(taken, counter_bytes);
    memory = static_cast<unsigned*>(taken);
  }
  return memory;
}

ErrorRecord CudaStream::error_record() {
  if (capture && &capture->origin() != this) return stream_of(capture->origin()).error_record();
  if (!error_) {
    const auto give_back = [&owner = gpu](const ErrorRecord* record) {
      owner.spare_records.put(*record);
      delete record;
    };
    error_ = {new ErrorRecord(gpu.take_error_record()), give_back};
  }
  if (GraphMemory* graph = graph_memory()) graph->error = error_;
  return *error_;
}

const DeviceErrorState* CudaStream::steady_error_state() {
  DeviceErrorState* const shared = error_record().device;
  if (!capture || !capture->may_fork) return shared;
  void* const snapshot = allocate_for(*graph_memory(), sizeof(DeviceErrorState));
  const Layout flag(Dims{1});
  copy({&shared->flagged, DType::i32, flag, device}, {snapshot, DType::i32, flag, device});
  return static_cast<const DeviceErrorState*>(snapshot);
}

std::shared_ptr<const core::Fence> CudaStream::new_fence(bool timed) {
  return std::make_shared<CudaFence>(gpu, native(), timed);
}

void CudaStream::wait() const {
  const CurrentGpu current(gpu);
  const RelaxedCapture relaxed;
  check(cudaStreamSynchronize(native()), "finish a stream's work");
}

bool CudaStream::idle() const {
  const CurrentGpu current(gpu);
  const RelaxedCapture relaxed;
  return is_done(cudaStreamQuery(native()));
}

void CudaStream::wait_for(const core::Fence& fence) {
  check(cudaStreamWaitEvent(native(), static_cast<const CudaFence&>(fence).native()),
        "make a stream wait");
}

void CudaStream::throw_recorded_error() {
  const auto record = error_ && error_->flagged() ? error_ : gpu.orphans.find_flagged();
  if (!record || capturing()) return;
  // The updates that are already enqueued must still see the flag, and a graph's may be anywhere.
  if (record == error_ && error_.use_count() == 2) {
    wait();
  } else {
    check(cudaDeviceSynchronize(), "finish a graph's work");
  }
  const std::scoped_lock lock(gpu.reporting);
  if (!record->flagged()) return;
  const HostError found = *record->host;
  gpu.clear(*record);
  found.throw_error();
}

void CudaStream::copy(const ConstTensorView& source, const TensorView& destination) {
  cuda::copy(Copy{source, destination}, *this);
}

}  // namespace dlops::cuda
