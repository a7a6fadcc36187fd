#pragma once

#include "cuda/any_float.cuh"
#include "numerics/product.hpp"

namespace dlops::cuda {

/// Takes one sum through an epilogue of any dtypes. `to` is its place in c.
__device__ __forceinline__ void finish_element(const numerics::MixedEpilogue& out,
                                               numerics::FloatAddress<numerics::AnyFloat> to,
                                               std::int64_t row, std::int64_t column, float sum) {
  float z = out.scaled(sum, out.beta == 0.0F ? 0.0F : to[0]);
  if (out.bias.data != nullptr) z += out.bias(row, column);
  if (out.preactivation.data != nullptr) store(out.preactivation.at(row, column), Floats<1>{z});
  if (out.activation != Activation::none) z = numerics::activate(out.activation, z);
  store(to, Floats<1>{z});
}

}  // namespace dlops::cuda
