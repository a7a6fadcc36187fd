#pragma once

#include "cuda/product/tensor/plan.hpp"

namespace dlops::cuda::tensor {

/// For a product that the plan has oriented, and without what every plan takes alike.
double nanoseconds(const Plan& plan, const numerics::MixedProduct& product, const Gpu& gpu);

}  // namespace dlops::cuda::tensor
