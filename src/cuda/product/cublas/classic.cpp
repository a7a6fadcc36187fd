#include <fmt/core.h>

#include "core/lowering/product.hpp"
#include "cuda/product/cublas/calls.hpp"

namespace dlops::cuda {

namespace cublas {

namespace {

/// Spelt out, because the header overloads the name.
using BatchedGemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                   int, const void*, const void*, cudaDataType, int, std::int64_t,
                                   const void*, cudaDataType, int, std::int64_t, const void*, void*,
                                   cudaDataType, int, std::int64_t, int, cublasComputeType_t,
                                   cublasGemmAlgo_t);

void multiply_classic(const numerics::MixedProduct& given, core::Workspace workspace) {
  auto* const memory = workspace.take<std::byte>(workspace_bytes);
  if (workspace.sizing()) return;
  CudaStream& stream = stream_of(workspace);
  const RelaxedCapture relaxed;
  auto* const handle = handle_of(stream);
  check_blas(FROM_CUBLAS(cublasSetStream)(handle, stream.native()), "use the stream");
  check_blas(FROM_CUBLAS(cublasSetWorkspace)(handle, memory, workspace_bytes),
             "take its workspace");

  const ColumnMajor seen(given);
  const numerics::Product product = seen.product;
  const numerics::Epilogue& out = product.out;
  for (std::int64_t outer = 0; outer < product.outer_batch; ++outer) {
    // PEDANTIC keeps tensor cores out, whatever the environment says.
    check_blas(
        DLOPS_VENDOR_FUNCTION(library(), BatchedGemm, cublasGemmStridedBatchedEx)(
            handle, seen.first_operation(), seen.second_operation(), static_cast<int>(product.n),
            static_cast<int>(product.m), static_cast<int>(product.k), &out.alpha,
            product.b.item(outer, 0).data, CUDA_R_32F, seen.b.pitch, product.b.inner_batch_stride,
            product.a.item(outer, 0).data, CUDA_R_32F, seen.a.pitch, product.a.inner_batch_stride,
            &out.beta, out.c.item(outer, 0).data, CUDA_R_32F, seen.c_pitch,
            out.c.inner_batch_stride, static_cast<int>(product.inner_batch),
            CUBLAS_COMPUTE_32F_PEDANTIC, CUBLAS_GEMM_DEFAULT),
        "multiply");
  }
  seen.finish_in_place(stream);
}

template <class Op>
Kernel<Op> classic_kernel() {
  Kernel<Op> kernel = core::only_for_f32(core::make_product_kernel<Op>(
      "cuda.cublas", DeviceKind::cuda, multiply_classic, activation_backward,
      [](const numerics::MixedProduct&, const Stream&) { return "cuBLAS in true fp32"; },
      Guarantee::accurate));
  core::refuse_products(kernel, [](const numerics::MixedProduct& product, const Stream& stream) {
    return ColumnMajor(product).objection(stream_of(stream.state()).gpu, false);
  });
  return kernel;
}

}  // namespace

}  // namespace cublas

void list_cublas_kernels(core::KernelList& kernels) {
  if (!cublas::library().present()) return;
  kernels.emplace_back(cublas::classic_kernel<Gemm>());
  kernels.emplace_back(cublas::classic_kernel<DenseForward>());
  kernels.emplace_back(cublas::classic_kernel<DenseBackward>());
  cublas::list_lt_kernels(kernels);
}

void list_cublas_version(std::vector<LibraryVersion>& libraries) {
  if (!cublas::library().present()) return;
  const auto part = [](libraryPropertyType which) {
    int number = 0;
    cublas::check_blas(FROM_CUBLAS(cublasGetProperty)(which, &number), "give its version");
    return number;
  };
  libraries.push_back({"cuBLAS", fmt::format("{}.{}.{}", part(MAJOR_VERSION), part(MINOR_VERSION),
                                             part(PATCH_LEVEL))});
}

}  // namespace dlops::cuda
