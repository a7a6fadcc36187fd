#include "cuda/runtime/fence.hpp"

namespace dlops::cuda {

CudaFence::CudaFence(Gpu& gpu, cudaStream_t stream, bool timed)
    : gpu_(gpu), event_(nullptr, {timed ? &gpu.timed_events : &gpu.events}) {
  const CurrentGpu current(gpu);
  cudaEvent_t event = event_.get_deleter().spares->take().value_or(nullptr);
  if (event == nullptr) {
    check(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming),
          "create an event");
  }
  event_.reset(event);
  check(cudaEventRecord(event, stream), "record an event");
}

bool CudaFence::done() const {
  if (known_done_) return true;
  const CurrentGpu current(gpu_);
  const RelaxedCapture relaxed;
  if (!is_done(cudaEventQuery(native()))) return false;
  return known_done_ = true;
}

void CudaFence::wait() const {
  if (known_done_) return;
  const CurrentGpu current(gpu_);
  const RelaxedCapture relaxed;
  check(cudaEventSynchronize(native()), "finish a stream's work");
  known_done_ = true;
}

std::chrono::duration<double> CudaFence::since(const Fence& start) const {
  const CurrentGpu current(gpu_);
  const RelaxedCapture relaxed;
  float milliseconds = 0;
  check(
      cudaEventElapsedTime(&milliseconds, static_cast<const CudaFence&>(start).native(), native()),
      "time two events");
  return std::chrono::duration<double, std::milli>(milliseconds);
}

}  // namespace dlops::cuda
