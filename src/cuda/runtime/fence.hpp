#pragma once

#include <atomic>

#include "cuda/runtime/gpu.hpp"
#include "runtime/fence.hpp"

namespace dlops::cuda {

/// A CUDA event that is recorded once. The GPU keeps those that are done with, for reuse.
class CudaFence final : public core::Fence {
 public:
  CudaFence(Gpu& gpu, cudaStream_t stream, bool timed);

  [[nodiscard]] bool done() const override;
  void wait() const override;
  [[nodiscard]] std::chrono::duration<double> since(const Fence& start) const override;

  [[nodiscard]] cudaEvent_t native() const { return event_.get(); }

 private:
  struct Return {
    Spares<cudaEvent_t>* spares;
    void operator()(cudaEvent_t event) const { spares->put(event); }
  };

  Gpu& gpu_;
  std::unique_ptr<CUevent_st, Return> event_;
  mutable std::atomic<bool> known_done_ = false;  ///< spares CUDA a call
};

}  // namespace dlops::cuda
