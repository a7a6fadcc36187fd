#include <fmt/core.h>
#include <limits>

#include "core/log.hpp"
#include "core/lowering/copy.hpp"
#include "cuda/kernels.hpp"
#include "cuda/runtime/stream.hpp"
#include "dlops/core/error.hpp"

namespace dlops::cuda {

namespace {

constexpr std::size_t counter_bytes = counter_count * sizeof(unsigned);

void warn_of(const Finding& finding) {
  try {
    finding.throw_error();
  } catch (const Error& error) {
    core::log(
        LogLevel::warn,
        fmt::format("a stream was destroyed with an error that nobody saw: {}", error.what()));
  }
}

}  // namespace

/// Owned by the graph. CUDA destroys it on a thread that may not call CUDA.
struct CudaStream::GraphMemory : WorkingMemory {
  explicit GraphMemory(Gpu& on) : gpu(on) {}
  ~GraphMemory() { gpu.discard(held); }
  GraphMemory(const GraphMemory&) = delete;
  GraphMemory& operator=(const GraphMemory&) = delete;

  void* allocate(std::size_t bytes, bool zeroed) {
    return held.emplace_back(gpu.allocate_now(bytes, zeroed));
  }

  Gpu& gpu;
  std::vector<void*> held;
  std::shared_ptr<const ErrorRecord> error;
};

CudaStream::CudaStream(Gpu& on, std::optional<void*> borrowed)
    : StreamState(Device::cuda(on.index), 1), gpu(on), owned_(!borrowed) {
  handle = borrowed.value_or(nullptr);
  if (native() == cudaStreamPerThread) only_thread_ = std::this_thread::get_id();
  if (!owned_) return;
  const CurrentGpu current(gpu);
  cudaStream_t created = nullptr;
  check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "create a stream");
  handle = created;
}

CudaStream::~CudaStream() {
  try {
    const CurrentGpu current(gpu);
    const RelaxedCapture relaxed;
    if (on_foreign_thread()) {
      check(cudaDeviceSynchronize(), "finish a stream's work");
      only_thread_.reset();
    }
    for (const std::span<std::byte> memory : direct_.scratch) unreleased_.push_back(memory.data());
    unreleased_.push_back(direct_.counters);
    release_unreleased();
    blas.reset();
    dnn.reset();
    if (error_ && capturing()) {
      error_record();  // the graph keeps it, as earlier kernels may still write to it
    } else if (error_) {
      wait();  // the record goes to another stream next
      if (error_->flagged()) {
        warn_of(error_->host->finding);
        gpu.clear(*error_);
      }
    }
    if (error_.use_count() > 1) gpu.orphans.adopt(error_);
    if (owned_) ignore(cudaStreamDestroy(native()));
  } catch (const std::exception& failure) {
    core::log(LogLevel::debug, failure.what());
  }
}

bool CudaStream::on_foreign_thread() const {
  return only_thread_ && *only_thread_ != std::this_thread::get_id();
}

void* CudaStream::activate() {
  if (on_foreign_thread()) {
    throw InvalidArgument(
        "a stream that borrows cudaStreamPerThread can be used only by the thread that borrowed "
        "it");
  }
  known_uncaptured_ = false;
  return gpu.activate();
}

bool CudaStream::capturing() const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().is_capturing(native(), &status), "query a stream's capture");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

CudaStream::GraphMemory* CudaStream::graph_memory() {
  if (depth == 0 || !known_uncaptured_) known_uncaptured_ = !capturing();
  if (known_uncaptured_) return nullptr;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  decltype(capture_id_) id = 0;
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(native(), &status, &id, &graph), "query a stream's capture");
  if (status == cudaStreamCaptureStatusInvalidated)
    throw_failure(cudaErrorStreamCaptureInvalidated, "go on capturing");
  if (graph_ != nullptr && id == capture_id_) return graph_;

  auto memory = std::make_unique<GraphMemory>(gpu);
  cudaUserObject_t owner = nullptr;
  check(cudaUserObjectCreate(
            &owner, memory.get(), [](void* held) { delete static_cast<GraphMemory*>(held); }, 1,
            cudaUserObjectNoDestructorSync),
        "give memory to a graph");
  GraphMemory* const created = memory.release();
  check(cudaGraphRetainUserObject(graph, owner, 1, cudaGraphUserObjectMove),
        "give memory to a graph");
  capture_id_ = id;
  return graph_ = created;
}

void* CudaStream::allocate(std::size_t bytes) {
  return capturing() ? gpu.allocate_now(bytes, false) : gpu.allocate(bytes, native());
}

void CudaStream::release(void* memory) noexcept {
  if (memory == nullptr) return;
  try {
    const std::scoped_lock lock(mutex);
    unreleased_.push_back(memory);
    if (!on_foreign_thread()) release_unreleased();
  } catch (const std::exception& failure) {
    core::log(LogLevel::debug, failure.what());
  }
}

void CudaStream::release_unreleased() {
  const CurrentGpu current(gpu);
  const RelaxedCapture relaxed;
  std::erase(unreleased_, nullptr);
  if (unreleased_.empty()) return;
  if (GraphMemory* const graph = graph_memory()) {
    // The replays may still use it.
    graph->held.insert(graph->held.end(), unreleased_.begin(), unreleased_.end());
  } else {
    for (void* const memory : unreleased_) ignore(cudaFreeAsync(memory, native()));
  }
  unreleased_.clear();
}

std::byte* CudaStream::scratch(std::size_t bytes) {
  GraphMemory* const graph = graph_memory();
  auto& levels = graph != nullptr ? graph->scratch : direct_.scratch;
  if (levels.size() < depth) levels.resize(depth);
  std::span<std::byte>& memory = levels[depth - 1];
  if (memory.size() >= bytes) return memory.data();
  if (graph != nullptr) {
    // Earlier nodes keep the old block, so doubling bounds the total.
    bytes = std::max(bytes, 2 * memory.size());
    memory = {static_cast<std::byte*>(graph->allocate(bytes, false)), bytes};
  } else {
    release(std::exchange(memory, {}).data());
    memory = {static_cast<std::byte*>(gpu.allocate(bytes, native())), bytes};
  }
  return memory.data();
}

unsigned* CudaStream::counters() {
  GraphMemory* const graph = graph_memory();
  unsigned*& memory = graph != nullptr ? graph->counters : direct_.counters;
  if (memory == nullptr) {
    memory = static_cast<unsigned*>(graph != nullptr ? graph->allocate(counter_bytes, true)
                                                     : gpu.allocate_now(counter_bytes, true));
  }
  return memory;
}

ErrorRecord CudaStream::error_record() {
  if (!error_) {
    const auto give_back = [&owner = gpu](const ErrorRecord* record) {
      owner.return_error_record(*record);
      delete record;
    };
    error_ = {new ErrorRecord(gpu.take_error_record()), give_back};
  }
  if (GraphMemory* graph = graph_memory()) graph->error = error_;
  return *error_;
}

void CudaStream::wait() {
  if (on_foreign_thread()) return;  // and the check that follows refuses
  const CurrentGpu current(gpu);
  const RelaxedCapture relaxed;
  if (capturing())
    throw InvalidArgument("a stream cannot be synchronized while it is being captured");
  check(cudaStreamSynchronize(native()), "finish a stream's work");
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
  const Finding finding = record->host->finding;
  gpu.clear(*record);
  finding.throw_error();
}

void CudaStream::copy(const ConstTensorView& source, const TensorView& destination) {
  cuda::copy(core::problem_of(Copy{source, destination}), *this);
}

void CudaStream::transfer(const void* source, void* destination, std::size_t bytes, bool to_host) {
  if (capturing()) throw InvalidArgument("upload and download cannot be captured in a graph");
  const RelaxedCapture relaxed;
  check(cudaMemcpyAsync(destination, source, bytes,
                        to_host ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice, native()),
        "copy between host and GPU");
  wait();  // CUDA does not promise to have read even pageable memory yet
}

dim3 CudaStream::grid_of(std::int64_t blocks) {
  if (blocks > std::numeric_limits<int>::max()) {
    throw Unsupported(
        fmt::format("the problem needs {} blocks of threads, past CUDA's limit", blocks));
  }
  return {static_cast<unsigned>(blocks)};
}

CUfunction CudaStream::function_of(const void* kernel, bool has_dynamic_memory) const {
  const auto found = functions_.find(kernel);
  if (found != functions_.end()) return found->second;
  const RelaxedCapture relaxed;
  if (has_dynamic_memory) gpu.allow_all_shared_memory(kernel);
  cudaFunction_t function = nullptr;
  check(cudaGetFuncBySymbol(&function, kernel), "load a kernel");
  return functions_[kernel] = function;
}

CUlaunchConfig CudaStream::config_of(dim3 grid, int block_threads, int shared_bytes,
                                     std::span<CUlaunchAttribute> attributes) const {
  return {.gridDimX = grid.x,
          .gridDimY = grid.y,
          .gridDimZ = grid.z,
          .blockDimX = static_cast<unsigned>(block_threads),
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = static_cast<unsigned>(shared_bytes),
          .hStream = native(),
          .attrs = attributes.data(),
          .numAttrs = static_cast<unsigned>(attributes.size())};
}

void CudaStream::launch(const void* kernel, dim3 grid, int block_threads, int shared_bytes,
                        void** arguments) const {
  CUlaunchAttribute early{};
  early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config =
      config_of(grid, block_threads, shared_bytes, {&early, gpu.launches_early ? 1U : 0U});
  check(driver().launch_kernel(&config, function_of(kernel, shared_bytes > 0), arguments, nullptr),
        "launch a kernel");
}

bool CudaStream::launch_at_once(const void* kernel, dim3 grid, int block_threads, int shared_bytes,
                                void** arguments) const {
  CUlaunchAttribute cooperative{};
  cooperative.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
  cooperative.value.cooperative = 1;
  const CUlaunchConfig config = config_of(grid, block_threads, shared_bytes, {&cooperative, 1});
  const CUresult status =
      driver().launch_kernel(&config, function_of(kernel, shared_bytes > 0), arguments, nullptr);
  if (status == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE) return false;
  check(status, "launch a kernel");
  return true;
}

}  // namespace dlops::cuda
