#include "cuda/runtime/stream.hpp"
#include "runtime/pool.hpp"

namespace dlops::cuda {

GraphMemory::~GraphMemory() {
  timeline->end(nullptr);
  for (const auto& each : unfinished) each->end(nullptr);
}

bool CudaStream::capturing() const {
  const CurrentGpu current(gpu);
  return is_capturing_now();
}

bool CudaStream::can_take_fence() const {
  if (!serves_this_thread()) return false;
  const CurrentGpu current(gpu);
  if (!is_legacy()) return !is_capturing_now();
  // While a blocking stream is captured, work on the legacy one would ruin that capture.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver().is_capturing(native(), &status) != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

bool CudaStream::is_capturing_now() const {
  if (is_legacy()) return false;  // and asking is an error while a blocking stream is captured
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().is_capturing(native(), &status), "query a stream's capture");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

GraphMemory* CudaStream::graph_memory() {
  if (depth == 0 || !known_uncaptured_) known_uncaptured_ = !is_capturing_now();
  if (known_uncaptured_) return nullptr;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  decltype(capture_id_) id = 0;
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(native(), &status, &id, &graph), "query a stream's capture");
  if (status == cudaStreamCaptureStatusInvalidated)
    throw_failure(cudaErrorStreamCaptureInvalidated, "go on capturing");
  if (graph_ != nullptr && id == capture_id_) return graph_;

  auto memory = std::make_unique<GraphMemory>();
  memory->timeline = std::make_shared<core::Timeline>();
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

void CudaStream::begin_capture() {
  if (is_legacy()) {
    // It cannot be captured, so another stream stands in.
    const std::optional<cudaStream_t> spare = gpu.stand_ins.take();
    legacy_handle_ = std::exchange(handle, spare ? *spare : gpu.create_stream(Priority::normal));
  }
  // The other modes would forbid the program's own allocations meanwhile.
  const cudaError_t status = cudaStreamBeginCapture(native(), cudaStreamCaptureModeRelaxed);
  if (status != cudaSuccess) dismiss_stand_in();
  check(status, "begin a capture");
}

void CudaStream::dismiss_stand_in() {
  if (!legacy_handle_) return;
  gpu.stand_ins.put(native());
  handle = *std::exchange(legacy_handle_, std::nullopt);
}

std::function<void()> CudaStream::end_capture() {
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(native(), &graph);
  dismiss_stand_in();
  check(status, "end a capture");
  const RelaxedCapture relaxed;
  cudaGraphExec_t executable = nullptr;
  const cudaError_t instantiated = cudaGraphInstantiateWithFlags(&executable, graph, 0);
  ignore(cudaGraphDestroy(graph));
  check(instantiated, "instantiate a graph");
  const std::shared_ptr<CUgraphExec_st> owned(executable, [](cudaGraphExec_t done) {
    const RelaxedCapture relaxed_at_end;
    ignore(cudaGraphExecDestroy(done));
  });
  return [this, owned] { check(cudaGraphLaunch(owned.get(), native()), "launch a graph"); };
}

void CudaStream::abandon_capture() noexcept {
  cudaGraph_t graph = nullptr;
  ignore(cudaStreamEndCapture(native(), &graph));
  if (graph != nullptr) ignore(cudaGraphDestroy(graph));
  dismiss_stand_in();
}

}  // namespace dlops::cuda
