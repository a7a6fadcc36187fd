#include <fmt/core.h>
#include <hwy/highway.h>

#include "cpu/kernels.hpp"
#include "cpu/stream.hpp"
#include "dlops/runtime/cpu_target.hpp"

namespace dlops {

constinit const core::Backend core::cpu_backend{
    .device_count = [] { return 1; },
    .device_name = [](int) { return fmt::format("CPU ({})", cpu_target()); },
    .make_stream = cpu::make_stream,
    .device_pool = cpu::device_pool,
    .pinned_pool = cpu::pinned_pool,
    .hardware = [](int) { return Hardware{}; },
    .list_kernels =
        [](KernelList& kernels) {
          cpu::list_activation_kernels(kernels);
          cpu::list_bce_kernels(kernels);
          cpu::list_checksum_kernels(kernels);
          cpu::list_copy_kernels(kernels);
          cpu::list_cross_entropy_kernels(kernels);
          cpu::list_embedding_kernels(kernels);
          cpu::list_log_softmax_kernels(kernels);
          cpu::list_lstm_kernels(kernels);
          cpu::list_mse_kernels(kernels);
          cpu::list_nll_kernels(kernels);
          cpu::list_optimizer_kernels(kernels);
          cpu::list_product_kernels(kernels);
          cpu::list_random_kernels(kernels);
          cpu::list_sum_kernels(kernels);
        },
    .list_libraries =
        [](std::vector<LibraryVersion>& libraries) {
          libraries.push_back(
              {"Highway", fmt::format("{}.{}.{}", HWY_MAJOR, HWY_MINOR, HWY_PATCH)});
        }};

}  // namespace dlops
