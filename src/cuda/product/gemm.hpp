#pragma once

#include "cuda/product/plan.hpp"
#include "cuda/product/quads.hpp"
#include "cuda/runtime/stream.hpp"

namespace dlops::cuda {

/// The GPU's one Safe matrix product, by the plan that suits it best.
void multiply_planned(const numerics::Product& product, core::Workspace workspace);

/// The same for views of any dtypes, by way of f32 copies of those that are not.
void multiply_widened(const numerics::MixedProduct& product, core::Workspace workspace);

/// The same for factors that are all f16 or all bf16, in the GPU's native math.
void multiply_on_tensor_cores(const numerics::MixedProduct& product, core::Workspace workspace);

/// A Safe matrix product in tiles, by a given plan.
void multiply(const numerics::Product& product, const Plan& plan, core::Workspace& workspace);

/// Whether each of a batch's matrices is too small to be worth a tile.
bool is_tiny_product(const numerics::Product& product, const Gpu& gpu);
void multiply_tiny(const numerics::Product& product, core::Workspace workspace);

/// Whether a product has one row or column, and is too small to be worth tiles.
bool is_small_vector_product(const numerics::Product& product, const Gpu& gpu);
void multiply_vector(const numerics::Product& product, core::Workspace workspace);

/// Whether a product has very few terms, and long aligned rows of results that are only scaled.
bool is_outer_product(const numerics::Product& product, const Gpu& gpu);
void multiply_outer(const numerics::Product& product, core::Workspace workspace);

/// Room for one sum of each output.
inline numerics::Matrix<float> packed_sums(const numerics::Product& product, float* data) {
  return {data, product.n, 1, product.inner_batch * product.m * product.n, product.m * product.n};
}

/// The sums of a product's parts, which `finish` adds up and takes through the epilogue.
struct PartialSums {
  numerics::Matrix<const float> first;
  std::int64_t stride = 0;
  std::int64_t count = 1;
  bool are_chains = false;  ///< rather than groups
};

void finish(const numerics::Product& product, const PartialSums& sums, const CudaStream& stream);

void activation_backward(const numerics::MixedActivationGradient& problem,
                         core::Workspace workspace);

/// Adds nothing in a build without cuBLAS.
void list_cublas_kernels(core::KernelList& kernels);

}  // namespace dlops::cuda
