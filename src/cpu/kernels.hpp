#pragma once

#include "core/registry.hpp"
#include "dlops/ops/copy.hpp"
#include "numerics/dropout.hpp"

namespace dlops::cpu {

// Each op's folder lists its own kernels.
void list_activation_kernels(core::KernelList& kernels);
void list_bce_kernels(core::KernelList& kernels);
void list_checksum_kernels(core::KernelList& kernels);
void list_copy_kernels(core::KernelList& kernels);
void list_cross_entropy_kernels(core::KernelList& kernels);
void list_embedding_kernels(core::KernelList& kernels);
void list_log_softmax_kernels(core::KernelList& kernels);
void list_lstm_kernels(core::KernelList& kernels);
void list_mse_kernels(core::KernelList& kernels);
void list_nll_kernels(core::KernelList& kernels);
void list_optimizer_kernels(core::KernelList& kernels);
void list_product_kernels(core::KernelList& kernels);
void list_random_kernels(core::KernelList& kernels);
void list_sum_kernels(core::KernelList& kernels);

void copy(const Copy& op, int threads);
void drop(const numerics::DropoutProblem& problem, detail::StreamState& stream);

}  // namespace dlops::cpu
