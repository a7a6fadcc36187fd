#include <fmt/format.h>

#include "cuda/runtime/stream.hpp"

namespace dlops::cuda {

namespace {

bool found_room(CUresult status) {
  if (status == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE ||
      status == CUDA_ERROR_INVALID_CLUSTER_SIZE)
    return false;
  check(status, "launch a kernel");
  return true;
}

}  // namespace

void CudaStream::refuse_grid(std::int64_t blocks) {
  throw Unsupported(
      fmt::format("the problem needs {} blocks of threads, past CUDA's limit", blocks));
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

bool CudaStream::launch_clusters(const void* kernel, dim3 grid, int cluster_blocks,
                                 int block_threads, void** arguments) const {
  CUlaunchAttribute cluster{};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  cluster.value.clusterDim = {static_cast<unsigned>(cluster_blocks), 1, 1};
  const CUlaunchConfig config =
      config_of(grid, block_threads, 0, {&cluster, cluster_blocks > 1 ? 1U : 0U});
  return found_room(
      driver().launch_kernel(&config, function_of(kernel, false), arguments, nullptr));
}

bool CudaStream::launch_at_once(const void* kernel, dim3 grid, int block_threads, int shared_bytes,
                                void** arguments) const {
  CUlaunchAttribute cooperative{};
  cooperative.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
  cooperative.value.cooperative = 1;
  const CUlaunchConfig config = config_of(grid, block_threads, shared_bytes, {&cooperative, 1});
  return found_room(
      driver().launch_kernel(&config, function_of(kernel, shared_bytes > 0), arguments, nullptr));
}

}  // namespace dlops::cuda
