#include <cublas_v2.h>
#include <fmt/core.h>
#include <limits>

#include "core/lowering/product.hpp"
#include "cuda/product/gemm.hpp"
#include "cuda/runtime/vendor_handle.hpp"
#include "dlops/core/error.hpp"

namespace dlops::cuda {

namespace {

using numerics::Matrix;
using numerics::Product;

/// What cuBLAS asks for on Hopper. Without a workspace it would allocate during a capture.
constexpr std::int64_t workspace_bytes = 32 << 20;
constexpr std::int64_t largest_size = std::numeric_limits<int>::max();

void check_blas(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message =
      fmt::format("cuBLAS failed to {}: {}", action, cublasGetStatusString(status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(message);
  throw DeviceError(message);
}

/// The leading dimension of a matrix whose rows are packed, or 0 if it is not one.
std::int64_t pitch_of(const Matrix<const float>& matrix, std::int64_t rows, std::int64_t columns) {
  if (columns > 1 && matrix.column_stride != 1) return 0;
  const std::int64_t pitch = rows == 1 ? columns : matrix.row_stride;
  return pitch >= columns && pitch <= largest_size ? pitch : 0;
}

/// An operand as cuBLAS sees it. It is column-major, so it computes c's transpose, b · aᵀ.
struct Operand {
  bool terms_adjacent;
  int pitch;

  Operand(const Matrix<const float>& matrix, std::int64_t rows, std::int64_t terms)
      : terms_adjacent(pitch_of(matrix, rows, terms) != 0),
        pitch(static_cast<int>(terms_adjacent ? pitch_of(matrix, rows, terms)
                                              : pitch_of(matrix.transposed(), terms, rows))) {}
};

Product with_packed_rows(const Product& product) {
  return pitch_of(product.out.c, product.m, product.n) != 0 ? product : product.transposed();
}

std::string_view refusal(const Product& given, const Stream& /*stream*/) {
  const Product product = with_packed_rows(given);
  if (product.k == 0) return "there is nothing to multiply";
  if (std::max({product.m, product.n, product.k, product.inner_batch}) > largest_size)
    return "a size passes 2^31";
  if (Operand(product.a, product.m, product.k).pitch == 0 ||
      Operand(product.b, product.n, product.k).pitch == 0 ||
      pitch_of(product.out.c, product.m, product.n) == 0) {
    return "cuBLAS needs each matrix to have packed rows or packed columns";
  }
  if (std::min({product.a.inner_batch_stride, product.b.inner_batch_stride,
                product.out.c.inner_batch_stride}) < 0) {
    return "cuBLAS takes no negative strides";
  }
  if (product.inner_batch > 1 &&
      (product.a.inner_batch_stride == 0 || product.b.inner_batch_stride == 0))
    return "cuBLAS is reported to read out of bounds when a batch shares an operand";
  return {};
}

cublasHandle_t handle_of(CudaStream& stream) {
  return borrow_handle<cublasContext>(stream.blas, stream.gpu, [](cublasHandle_t* handle) {
    check_blas(cublasCreate(handle), "start");
  });
}

void multiply_with_cublas(const Product& given, core::Workspace workspace) {
  auto* const memory = workspace.take<std::byte>(workspace_bytes);
  if (workspace.sizing()) return;
  CudaStream& stream = stream_of(workspace);
  const RelaxedCapture relaxed;
  auto* const handle = handle_of(stream);
  check_blas(cublasSetStream(handle, stream.native()), "use the stream");
  check_blas(cublasSetWorkspace(handle, memory, workspace_bytes), "take its workspace");

  Product product = with_packed_rows(given);
  numerics::Epilogue& out = product.out;
  const Operand a(product.a, product.m, product.k);
  const Operand b(product.b, product.n, product.k);
  for (std::int64_t outer = 0; outer < product.outer_batch; ++outer) {
    // PEDANTIC keeps tensor cores out, whatever the environment says.
    check_blas(cublasGemmStridedBatchedEx(
                   handle, b.terms_adjacent ? CUBLAS_OP_T : CUBLAS_OP_N,
                   a.terms_adjacent ? CUBLAS_OP_N : CUBLAS_OP_T, static_cast<int>(product.n),
                   static_cast<int>(product.m), static_cast<int>(product.k), &out.alpha,
                   product.b.item(outer, 0).data, CUDA_R_32F, b.pitch, product.b.inner_batch_stride,
                   product.a.item(outer, 0).data, CUDA_R_32F, a.pitch, product.a.inner_batch_stride,
                   &out.beta, out.c.item(outer, 0).data, CUDA_R_32F,
                   static_cast<int>(pitch_of(out.c, product.m, product.n)),
                   out.c.inner_batch_stride, static_cast<int>(product.inner_batch),
                   CUBLAS_COMPUTE_32F_PEDANTIC, CUBLAS_GEMM_DEFAULT),
               "multiply");
  }
  if (out.bias.data == nullptr && out.preactivation.data == nullptr &&
      out.activation == Activation::none)
    return;
  out.alpha = 1;
  out.beta = 0;
  finish(product, {.first = out.c}, stream);
}

template <class Op>
Kernel<Op> cublas_kernel() {
  Kernel<Op> kernel = core::make_product_kernel<Op>(
      "cuda.cublas", DeviceKind::cuda, multiply_with_cublas, activation_backward,
      [](const Product&, const Stream&) { return "cuBLAS in true fp32"; }, Guarantee::accurate);
  core::refuse_products(kernel, refusal);
  return kernel;
}

}  // namespace

void list_cublas_kernels(core::KernelList& kernels) {
  kernels.emplace_back(cublas_kernel<Gemm>());
  kernels.emplace_back(cublas_kernel<DenseForward>());
  kernels.emplace_back(cublas_kernel<DenseBackward>());
}

void list_cublas_version(std::vector<LibraryVersion>& libraries) {
  const auto part = [](libraryPropertyType which) {
    int number = 0;
    check_blas(cublasGetProperty(which, &number), "give its version");
    return number;
  };
  libraries.push_back({"cuBLAS", fmt::format("{}.{}.{}", part(MAJOR_VERSION), part(MINOR_VERSION),
                                             part(PATCH_LEVEL))});
}

}  // namespace dlops::cuda
