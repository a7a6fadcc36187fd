#include <fmt/core.h>
#include <array>

#include "core/lowering/product.hpp"
#include "cuda/kernels.hpp"
#include "cuda/product/gemm.hpp"
#include "cuda/product/tensor/plan.hpp"

namespace dlops::cuda {

namespace {

using numerics::Product;

constexpr const char* tiny_plan = "a thread for each few results";
constexpr const char* vector_plan = "a thread for each chain";

std::string describe(const Plan& plan) {
  constexpr std::array fetches{"row_quads", "rows", "term_quads", "terms", "any"};
  return fmt::format("tiles of {}, fetching {} and {} {} terms deep, {} a multiprocessor{}",
                     plan.strategy().name(),
                     fetches.at(static_cast<std::size_t>(plan.kernel->fetches.a)),
                     fetches.at(static_cast<std::size_t>(plan.kernel->fetches.b)),
                     plan.kernel->depth, plan.slots, plan.transposes ? ", transposed" : "");
}

template <class Op>
Kernel<Op> planned_kernel() {
  return core::make_product_kernel<Op>(
      "cuda.planned", DeviceKind::cuda, multiply_widened, activation_backward,
      [](const numerics::MixedProduct& product, const Stream& stream) -> std::string {
        if (!product.a.data.is_f32() || !product.b.data.is_f32()) return "on copies in f32";
        const Gpu& gpu = stream_of(stream.state()).gpu;
        if (is_tiny_product(product)) return tiny_plan;
        return is_small_vector_product(product, gpu) ? vector_plan
                                                     : describe(best_plan(product, gpu));
      });
}

/// One strategy under its own name, so that tests and benchmarks reach it whatever the planner
/// thinks.
Kernel<Gemm> fixed_kernel(const Strategy& strategy) {
  const auto plan = [strategy](const Product& product, detail::StreamState& stream) {
    return plan_with(strategy, product, stream_of(stream).gpu);
  };
  Kernel<Gemm> kernel = core::only_for_f32(core::make_product_kernel<Gemm>(
      "cuda." + strategy.name(), DeviceKind::cuda,
      [plan](const Product& product, core::Workspace workspace) {
        multiply(product, plan(product, workspace.stream()).value(), workspace);
      },
      activation_backward,
      [plan](const Product& product, const Stream& stream) {
        return describe(plan(product, stream.state()).value());
      }));
  core::refuse_products(kernel, [=](const Product& product, const Stream& stream) {
    if (plan(product, stream.state())) return "";
    return fits(strategy, stream_of(stream.state()).gpu)
               ? "the product's size or layout does not suit this strategy"
               : "the tile does not fit this GPU";
  });
  return kernel;
}

/// Likewise for a kernel without tiles.
template <class Multiply, class Suits>
Kernel<Gemm> untiled_kernel(const char* name, const char* plan, Multiply routine, Suits suits,
                            const char* otherwise) {
  Kernel<Gemm> kernel = core::only_for_f32(core::make_product_kernel<Gemm>(
      name, DeviceKind::cuda,
      [routine](const Product& product, core::Workspace workspace) { routine(product, workspace); },
      activation_backward, [plan](const Product&, const Stream&) { return plan; }));
  core::refuse_products(kernel, [=](const Product& product, const Stream& stream) {
    return suits(product, stream_of(stream.state()).gpu) ? "" : otherwise;
  });
  return kernel;
}

}  // namespace

void multiply_planned(const Product& product, core::Workspace workspace) {
  const Gpu& gpu = stream_of(workspace).gpu;
  if (is_tiny_product(product)) {
    multiply_tiny(product, workspace);
  } else if (is_small_vector_product(product, gpu)) {
    multiply_vector(product, workspace);
  } else {
    multiply(product, best_plan(product, gpu), workspace);
  }
}

void list_product_kernels(core::KernelList& kernels) {
  tensor::list_kernels(kernels);
  kernels.emplace_back(planned_kernel<Gemm>());
  kernels.emplace_back(planned_kernel<DenseForward>());
  kernels.emplace_back(planned_kernel<DenseBackward>());
  kernels.emplace_back(untiled_kernel(
      "cuda.tiny", tiny_plan, multiply_tiny,
      [](const Product& product, const Gpu&) { return is_tiny_product(product); },
      "it takes only tiny matrices"));
  kernels.emplace_back(untiled_kernel("cuda.vector", vector_plan, multiply_vector,
                                      is_small_vector_product,
                                      "it takes only small products with one row or column"));
  for (const Strategy& strategy : strategies()) kernels.emplace_back(fixed_kernel(strategy));
  tensor::list_fixed_kernels(kernels);
  tensor::list_split_kernels(kernels);
  list_cublas_kernels(kernels);
}

}  // namespace dlops::cuda
