// A kernel for each rank in cuBLASLt's own order of its algorithms, which is often not that of
// their speed.

#include <fmt/core.h>

#include "core/lowering/product.hpp"
#include "cuda/product/cublas/matmul.hpp"

namespace dlops::cuda::cublas {

namespace {

template <class Op>
Kernel<Op> lt_kernel(Math math, int rank) {
  using numerics::MixedProduct;
  const bool cuts = math == Math::tf32;
  const auto matmul = [cuts](const MixedProduct& product, detail::StreamState& stream) {
    return Matmul(product, cuts, stream_of(stream));
  };
  constexpr core::GradZ kept = core::GradZ::as_factors;
  Kernel<Op> kernel = core::make_product_kernel<Op>(
      fmt::format("cuda.cublaslt{}.{}", cuts ? "_tf32" : "", rank), DeviceKind::cuda,
      [=](const MixedProduct& product, core::Workspace workspace) {
        auto* const memory = workspace.take<std::byte>(workspace_bytes);
        if (!workspace.sizing()) matmul(product, workspace.stream()).run(rank, memory);
      },
      activation_backward,
      [=](const MixedProduct& product, const Stream& stream) {
        return matmul(product, stream.state()).fuses() ? "cuBLASLt" : "cuBLASLt, then the epilogue";
      },
      Guarantee::accurate, kept);
  core::refuse_products(
      kernel,
      [=](const MixedProduct& product, const Stream& stream) {
        return matmul(product, stream.state()).objection(rank);
      },
      kept);
  kernel.math = math;
  return kernel;
}

}  // namespace

void list_lt_kernels(core::KernelList& kernels) {
  for (const Math math : {Math::native, Math::tf32}) {
    for (int rank = 0; rank < most_algorithms; ++rank) {
      kernels.emplace_back(lt_kernel<Gemm>(math, rank));
      kernels.emplace_back(lt_kernel<DenseForward>(math, rank));
      kernels.emplace_back(lt_kernel<DenseBackward>(math, rank));
    }
  }
}

}  // namespace dlops::cuda::cublas
