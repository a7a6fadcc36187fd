#include <optional>

#include "core/lowering/product.hpp"
#include "cuda/product/tensor/plan.hpp"

namespace dlops::cuda::tensor {

namespace {

using numerics::MixedProduct;

/// With a fixed plan, it has that plan's name, so that tests and benchmarks reach it whatever the
/// planner thinks.
template <class Op>
Kernel<Op> tensor_kernel(std::optional<Plan> fixed = {}) {
  const auto plan = [fixed](const MixedProduct& product, detail::StreamState& stream) {
    return fixed ? *fixed : best_plan(product, stream_of(stream).gpu);
  };
  Kernel<Op> kernel = core::make_product_kernel<Op>(
      "cuda." + (fixed ? fixed->name() : "tensor_cores"), DeviceKind::cuda,
      [plan](const MixedProduct& product, core::Workspace workspace) {
        multiply(product, plan(product, workspace.stream()), workspace);
      },
      activation_backward,
      [plan](const MixedProduct& product, const Stream& stream) {
        return describe(plan(product, stream.state()), product, stream_of(stream.state()).gpu);
      },
      Guarantee::portable, core::GradZ::as_factors);
  core::refuse_products(kernel, [fixed](const MixedProduct& product, const Stream& stream) {
    return objection(fixed.value_or(Plan{mma_kernels().data(), false}), product,
                     stream_of(stream.state()).gpu);
  });
  core::claim_tensor_cores(kernel);
  return kernel;
}

template <class Op>
Kernel<Op> split_f32_kernel() {
  Kernel<Op> kernel = core::only_for_f32(core::make_product_kernel<Op>(
      "cuda.split", DeviceKind::cuda, multiply_split, activation_backward,
      [](const MixedProduct&, const Stream&) { return "six products in bf16"; },
      Guarantee::repeatable));
  core::refuse_products(kernel, [](const MixedProduct& product, const Stream& stream) {
    return split_objection(product, stream_of(stream.state()).gpu);
  });
  kernel.math = Math::native;
  return kernel;
}

}  // namespace

void list_kernels(core::KernelList& kernels) {
  kernels.emplace_back(tensor_kernel<Gemm>());
  kernels.emplace_back(tensor_kernel<DenseForward>());
  kernels.emplace_back(tensor_kernel<DenseBackward>());
}

void list_fixed_kernels(core::KernelList& kernels) {
  for (const TileKernel& tile : tile_kernels()) {
    kernels.emplace_back(tensor_kernel<Gemm>(Plan{&tile, false}));
    if (tile.instruction != Instruction::direct)
      kernels.emplace_back(tensor_kernel<Gemm>(Plan{&tile, true}));
  }
}

void list_split_kernels(core::KernelList& kernels) {
  kernels.emplace_back(split_f32_kernel<Gemm>());
  kernels.emplace_back(split_f32_kernel<DenseForward>());
  kernels.emplace_back(split_f32_kernel<DenseBackward>());
}

}  // namespace dlops::cuda::tensor
