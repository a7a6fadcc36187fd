#include <fmt/core.h>
#include <nvtx3/nvToolsExt.h>

#include "core/backend.hpp"
#include "cuda/kernels.hpp"

namespace dlops {

namespace {

void list_cuda_libraries(std::vector<LibraryVersion>& libraries) {
  const auto dotted = [](int number) {
    return fmt::format("{}.{}", number / 1000, number % 1000 / 10);
  };
  libraries.push_back({"CUDA runtime", dotted(CUDART_VERSION)});
  int driver = 0;
  cuda::ignore(cudaDriverGetVersion(&driver));
  if (driver > 0) libraries.push_back({"CUDA driver", dotted(driver)});
  cuda::list_cublas_version(libraries);
  cuda::list_cudnn_version(libraries);
}

}  // namespace

constinit const core::Backend core::cuda_backend{
    .device_count = cuda::gpu_count,
    .device_name = [](int index) { return cuda::Gpu::at(index).name; },
    .make_stream = [](int index, const StreamOptions& options,
                      std::optional<void*> borrowed) -> std::shared_ptr<detail::StreamState> {
      return std::make_shared<cuda::CudaStream>(cuda::Gpu::at(index), options.priority, borrowed);
    },
    .device_pool = [](int index) -> detail::Pool& { return *cuda::Gpu::at(index).pool; },
    .pinned_pool = [](int index) -> detail::Pool& { return cuda::Gpu::at(index).pinned_pool(); },
    .hardware =
        [](int index) {
          const cuda::Gpu& gpu = cuda::Gpu::at(index);
          return Hardware{gpu.bus_id, gpu.ecc_enabled};
        },
    .list_kernels =
        [](KernelList& kernels) {
          cuda::list_activation_kernels(kernels);
          cuda::list_bce_kernels(kernels);
          cuda::list_checksum_kernels(kernels);
          cuda::list_clip_kernels(kernels);
          cuda::list_copy_kernels(kernels);
          cuda::list_cross_entropy_kernels(kernels);
          cuda::list_dropout_kernels(kernels);
          cuda::list_embedding_kernels(kernels);
          cuda::list_log_softmax_row_kernels(kernels);  // before the general ones
          cuda::list_log_softmax_kernels(kernels);
          cuda::list_lstm_kernels(kernels);
          cuda::list_mse_kernels(kernels);
          cuda::list_nll_kernels(kernels);
          cuda::list_optimizer_kernels(kernels);
          cuda::list_product_kernels(kernels);
          cuda::list_random_kernels(kernels);
          cuda::list_sum_kernels(kernels);
        },
    .list_libraries = list_cuda_libraries,
    .begin_range = [](const char* name) { nvtxRangePushA(name); },
    .end_range = [] { nvtxRangePop(); }};

}  // namespace dlops
