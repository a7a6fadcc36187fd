#include <optional>

#include "core/lowering/product.hpp"
#include "cuda/product/gemm.hpp"
#include "cuda/product/hopper/plan.hpp"

namespace dlops::cuda::hopper {

namespace {

using numerics::MixedProduct;

/// With a fixed plan, it has that plan's name, so that tests and benchmarks reach it whatever the
/// planner thinks.
template <class Op>
Kernel<Op> wgmma_kernel(std::optional<Plan> fixed = {}) {
  const auto plan = [fixed](const MixedProduct& product, detail::StreamState& stream) {
    return fixed ? *fixed : best_plan(product, stream_of(stream).gpu);
  };
  Kernel<Op> kernel = core::with_narrow_floats(core::make_product_kernel<Op>(
      "cuda.wgmma" + (fixed ? "." + fixed->name() : ""), DeviceKind::cuda,
      [plan](const MixedProduct& product, core::Workspace workspace) {
        multiply(product, plan(product, workspace.stream()), workspace);
      },
      activation_backward,
      [plan](const MixedProduct& product, const Stream& stream) {
        return "tiles of " + plan(product, stream.state()).name();
      },
      Guarantee::portable, core::GradZ::as_factors));
  core::refuse_products(kernel, [fixed](const MixedProduct& product, const Stream& stream) {
    if (!stream.state().has_hopper_math) return std::string_view{"it needs a Hopper GPU"};
    return objection(fixed.value_or(Plan{tile_kernels().data(), false}), product);
  });
  kernel.math = Math::hopper;
  return kernel;
}

}  // namespace

void list_kernels(core::KernelList& kernels) {
  kernels.emplace_back(wgmma_kernel<Gemm>());
  kernels.emplace_back(wgmma_kernel<DenseForward>());
  kernels.emplace_back(wgmma_kernel<DenseBackward>());
  for (const TileKernel& tile : tile_kernels()) {
    for (const bool splits : {false, true})
      kernels.emplace_back(wgmma_kernel<Gemm>(Plan{&tile, splits}));
  }
}

}  // namespace dlops::cuda::hopper
