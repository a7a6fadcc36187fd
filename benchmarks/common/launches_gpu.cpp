#include <cuda.h>

#include <string>

#include "common/launches.hpp"
#include "common/replay.hpp"

namespace benchmarks {
namespace {

void check(CUresult status) {
  if (status != CUDA_SUCCESS) throw std::runtime_error("CUDA error " + std::to_string(status));
}

struct Launch {
  CUDA_KERNEL_NODE_PARAMS kernel;
  CUlaunchAttribute manner;
};

/// The driver's interface, because the kernels belong to the library's own copy of the runtime.
std::vector<Launch> launches_in(const Graph& graph) {
  std::size_t count = 0;
  check(cuGraphGetNodes(graph.get(), nullptr, &count));
  std::vector<CUgraphNode> nodes(count);
  check(cuGraphGetNodes(graph.get(), nodes.data(), &count));
  std::vector<Launch> launches(count);
  for (std::size_t i = 0; i < count; ++i) {
    auto& [kernel, manner] = launches[i];
    check(cuGraphKernelNodeGetParams(nodes[i], &kernel));
    // As in the library, a launch is either cooperative or early.
    manner.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    check(cuGraphKernelNodeGetAttribute(nodes[i], manner.id, &manner.value));
    if (manner.value.cooperative != 0) continue;
    manner.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    manner.value.programmaticStreamSerializationAllowed = 1;
  }
  return launches;
}

void enqueue(Launch& launch, CUstream stream) {
  auto& [kernel, manner] = launch;
  const CUlaunchConfig config{kernel.gridDimX,
                              kernel.gridDimY,
                              kernel.gridDimZ,
                              kernel.blockDimX,
                              1,
                              1,
                              kernel.sharedMemBytes,
                              stream,
                              &manner,
                              1};
  check(cuLaunchKernelEx(&config, kernel.func, kernel.kernelParams, nullptr));
}

}  // namespace

dlops::Device launch_device() { return dlops::Device::cuda(0); }

std::function<void()> bare_launches(const dlops::Stream& stream,
                                    const std::function<void()>& call) {
  // The graph owns the arguments and the scratch.
  const Graph graph = capture(stream, call);
  return [graph, launches = launches_in(graph), on = native(stream)]() mutable {
    for (Launch& launch : launches) enqueue(launch, on);
  };
}

}  // namespace benchmarks
