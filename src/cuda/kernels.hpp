#pragma once

#include "core/registry.hpp"
#include "cuda/runtime/stream.hpp"
#include "dlops/ops/copy.hpp"
#include "numerics/copy.hpp"
#include "numerics/dropout.hpp"

namespace dlops::cuda {

// Each op's folder lists its own kernels.
void list_activation_kernels(core::KernelList& kernels);
void list_bce_kernels(core::KernelList& kernels);
void list_checksum_kernels(core::KernelList& kernels);
void list_clip_kernels(core::KernelList& kernels);
void list_copy_kernels(core::KernelList& kernels);
void list_cross_entropy_kernels(core::KernelList& kernels);
void list_dropout_kernels(core::KernelList& kernels);
void list_embedding_kernels(core::KernelList& kernels);
void list_log_softmax_row_kernels(core::KernelList& kernels);
void list_log_softmax_kernels(core::KernelList& kernels);
void list_lstm_kernels(core::KernelList& kernels);
void list_mse_kernels(core::KernelList& kernels);
void list_nll_kernels(core::KernelList& kernels);
void list_optimizer_kernels(core::KernelList& kernels);
void list_product_kernels(core::KernelList& kernels);
void list_random_kernels(core::KernelList& kernels);
void list_sum_kernels(core::KernelList& kernels);

// Each adds nothing if the build lacks it.
void list_cublas_version(std::vector<LibraryVersion>& libraries);
void list_cudnn_version(std::vector<LibraryVersion>& libraries);

void copy(const Copy& op, const CudaStream& stream);
void convert(const numerics::Conversions& conversions, const CudaStream& stream);
void drop(const numerics::DropoutProblem& problem, detail::StreamState& state);

}  // namespace dlops::cuda
