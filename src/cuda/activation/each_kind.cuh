#pragma once

#include "cuda/batch.cuh"
#include "numerics/activation.hpp"

namespace dlops::cuda {

/// Gives `result(kind, i)` for a batch. The kind is a constant in each branch, so that the eight
/// elements' arithmetic can overlap.
template <Activation Kind = Activation::sigmoid, class Result>
__device__ __forceinline__ BatchValues for_activation(Activation activation, const Result& result) {
  if constexpr (Kind != Activation::none) {
    if (activation != Kind)
      return for_activation<static_cast<Activation>(static_cast<int>(Kind) - 1)>(activation,
                                                                                 result);
  }
  return BatchValues::each([&](int i) { return result(Kind, i); });
}

}  // namespace dlops::cuda
