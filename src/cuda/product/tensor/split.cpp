// An f32 product on Hopper's tensor cores. Splitting the operands also finds out whether their
// values allow it. Both this and Safe's kernel are launched, and one of them returns at once.

#include "cuda/product/hopper/launch.hpp"
#include "cuda/product/tensor/plan.hpp"

namespace dlops::cuda::tensor {

namespace {

/// One that is made of tile kernels alone.
std::optional<cuda::Plan> fallback_for(const numerics::Product& product, const Gpu& gpu) {
  if (const cuda::Plan& best = cuda::best_plan(product, gpu); best.split == Split::none)
    return best;
  for (const Strategy& strategy : strategies()) {
    if (strategy.split != Split::none) continue;
    if (const auto plan = plan_with(strategy, product, gpu)) return plan;
  }
  return std::nullopt;
}

}  // namespace

std::string_view split_objection(const numerics::MixedProduct& product, const Gpu& gpu) {
  if (!gpu.is_hopper()) return "it needs a Hopper GPU, and a build from Ampere on";
  const std::string_view reason = objection({wgmma_kernels().data(), false}, product, gpu);
  if (!reason.empty()) return reason;
  // Below this, the terms that it leaves out would outweigh the roundings that it saves.
  if (product.k < 16) return "it takes at least 16 terms";
  if (std::min(product.m, product.n) < 16) return "it takes at least 16 rows and columns";
  return fallback_for(product, gpu) ? "" : "the product's size or layout does not suit it";
}

void multiply_split(const numerics::MixedProduct& given, core::Workspace workspace) {
  const CudaStream& stream = stream_of(workspace);
  const int* const is_unfit = launch_split(oriented(given), workspace);
  cuda::Plan fallback = fallback_for(given, stream.gpu).value();
  fallback.only_if = is_unfit;
  cuda::multiply(given, fallback, workspace);
}

}  // namespace dlops::cuda::tensor
