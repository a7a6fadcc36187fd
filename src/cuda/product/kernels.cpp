#include <fmt/core.h>
#include <array>

#include "core/lowering/product.hpp"
#include "cuda/kernels.hpp"
#include "cuda/product/gemm.hpp"
#include "cuda/product/tensor/plan.hpp"

namespace dlops::cuda {

namespace {

using numerics::Product;

struct Untiled {
  const char* name;
  const char* plan;
  bool (*suits)(const Product&, const Gpu&);
  void (*multiply)(const Product&, core::Workspace);
  const char* otherwise;
};

constexpr std::array untiled_ways{
    Untiled{"cuda.outer", "a thread for each four columns of a few rows", is_outer_product,
            multiply_outer,
            "it takes only a few terms, for long aligned rows with no bias or activation"},
    Untiled{"cuda.tiny", "a thread for each few results", is_tiny_product, multiply_tiny,
            "it takes only tiny matrices"},
    Untiled{"cuda.matvec", "a thread for each chain", is_small_vector_product, multiply_vector,
            "it takes only small products with one row or column"}};

/// Null if tiles suit the product better.
const Untiled* untiled_way(const Product& product, const Gpu& gpu) {
  for (const Untiled& way : untiled_ways) {
    if (way.suits(product, gpu)) return &way;
  }
  return nullptr;
}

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
        const Untiled* const way = untiled_way(product, gpu);
        return way != nullptr ? way->plan : describe(best_plan(product, gpu));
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
Kernel<Gemm> untiled_kernel(const Untiled& way) {
  Kernel<Gemm> kernel = core::only_for_f32(core::make_product_kernel<Gemm>(
      way.name, DeviceKind::cuda,
      [way](const Product& product, core::Workspace workspace) {
        way.multiply(product, workspace);
      },
      activation_backward, [way](const Product&, const Stream&) { return way.plan; }));
  core::refuse_products(kernel, [way](const Product& product, const Stream& stream) {
    return way.suits(product, stream_of(stream.state()).gpu) ? "" : way.otherwise;
  });
  return kernel;
}

}  // namespace

void multiply_planned(const Product& product, core::Workspace workspace) {
  const Gpu& gpu = stream_of(workspace).gpu;
  if (const Untiled* const way = untiled_way(product, gpu)) {
    way->multiply(product, workspace);
  } else {
    multiply(product, best_plan(product, gpu), workspace);
  }
}

void list_product_kernels(core::KernelList& kernels) {
  tensor::list_kernels(kernels);
  kernels.emplace_back(planned_kernel<Gemm>());
  kernels.emplace_back(planned_kernel<DenseForward>());
  kernels.emplace_back(planned_kernel<DenseBackward>());
  for (const Untiled& way : untiled_ways) kernels.emplace_back(untiled_kernel(way));
  for (const Strategy& strategy : strategies()) kernels.emplace_back(fixed_kernel(strategy));
  tensor::list_fixed_kernels(kernels);
  tensor::list_split_kernels(kernels);
  list_cublas_kernels(kernels);
}

}  // namespace dlops::cuda
