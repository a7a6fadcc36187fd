#pragma once

#include <string>

#include "core/lowering/product.hpp"

namespace dlops::cpu {

/// The CPU's one matrix product. If `replayed` is f16 or bf16, it rounds the factors to that and
/// has Hopper's arithmetic.
void multiply(const numerics::MixedProduct& product, DType replayed, core::Workspace workspace);
std::string describe_multiply(const numerics::MixedProduct& product, DType replayed,
                              const Stream& stream);

inline core::Multiply multiplier(DType replayed) {
  return [replayed](const numerics::MixedProduct& product, core::Workspace workspace) {
    multiply(product, replayed, workspace);
  };
}

inline std::string product_kernel_name(DType replayed) {
  return is_narrow(replayed) ? "cpu.hopper_" + std::string(to_string(replayed)) : "cpu.vector";
}

void activation_backward(const numerics::MixedActivationGradient& problem,
                         core::Workspace workspace);

}  // namespace dlops::cpu
