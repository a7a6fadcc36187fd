#pragma once

// The parts of the CUDA runtime that a host program would use around dlops.

#include <cuda_runtime_api.h>

#include <functional>

#include "support/catch.hpp"

namespace dlops::test {

inline void require_success(cudaError_t status) {
  INFO(cudaGetErrorString(status));
  REQUIRE(status == cudaSuccess);
}

inline cudaStream_t handle_of(const Stream& stream) {
  return static_cast<cudaStream_t>(stream.native_handle());
}

/// What `enqueue` puts on a stream, captured in the mode that forbids the most.
class RawGraph {
 public:
  RawGraph(const Stream& stream, const std::function<void()>& enqueue)
      : stream_(handle_of(stream)) {
    cudaGraph_t graph = nullptr;
    require_success(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    try {
      enqueue();
    } catch (...) {
      // A capture left open would fail every later test.
      cudaStreamEndCapture(stream_, &graph);
      throw;
    }
    require_success(cudaStreamEndCapture(stream_, &graph));
    require_success(cudaGraphInstantiateWithFlags(&executable_, graph, 0));
    require_success(cudaGraphDestroy(graph));
  }
  ~RawGraph() { cudaGraphExecDestroy(executable_); }
  RawGraph(const RawGraph&) = delete;
  RawGraph& operator=(const RawGraph&) = delete;

  void replay() const { require_success(cudaGraphLaunch(executable_, stream_)); }
  void replay_on(const Stream& other) const {
    require_success(cudaGraphLaunch(executable_, handle_of(other)));
  }

 private:
  cudaStream_t stream_;
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace dlops::test
