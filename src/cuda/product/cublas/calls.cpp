#include "cuda/product/cublas/calls.hpp"

#include <fmt/core.h>
#include <limits>

#include "cuda/product/cublas/known_faults.hpp"
#include "cuda/runtime/vendor_handle.hpp"
#include "dlops/core/error.hpp"

namespace dlops::cuda::cublas {

namespace {

constexpr std::int64_t largest_int = std::numeric_limits<int>::max();

/// The leading dimension of a matrix whose rows are packed, or 0 if it is not one.
int pitch_of(const Operand& matrix, std::int64_t rows, std::int64_t columns) {
  if (columns > 1 && matrix.column_stride != 1) return 0;
  const std::int64_t pitch = rows == 1 ? columns : matrix.row_stride;
  return pitch >= columns && pitch <= largest_int ? static_cast<int>(pitch) : 0;
}

ColumnMajor::Lines lines_of(const Operand& matrix, std::int64_t rows, std::int64_t terms) {
  if (const int pitch = pitch_of(matrix, rows, terms); pitch != 0) return {true, pitch};
  return {false, pitch_of(matrix.transposed(), terms, rows)};
}

}  // namespace

const VendorLibrary& library() {
  static const auto* const opened =
      new VendorLibrary(fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR));
  return *opened;
}

void check_blas(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message =
      fmt::format("cuBLAS failed to {}: {}", action, FROM_CUBLAS(cublasGetStatusString)(status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(message);
  throw DeviceError(message);
}

cublasHandle_t handle_of(CudaStream& stream) {
  return borrow_handle<cublasContext>(stream.blas, stream.gpu, [](cublasHandle_t* handle) {
    check_blas(FROM_CUBLAS(cublasCreate)(handle), "start");
  });
}

ColumnMajor::ColumnMajor(const numerics::MixedProduct& given)
    : product(pitch_of(given.out.c, given.m, given.n) != 0 ? given : given.transposed()),
      a(lines_of(product.a, product.m, product.k)),
      b(lines_of(product.b, product.n, product.k)),
      c_pitch(pitch_of(product.out.c, product.m, product.n)) {}

std::string_view ColumnMajor::objection(const Gpu& gpu, bool wants_tensor_cores) const {
  if (product.k == 0) return "there is nothing to multiply";
  if (std::max({product.m, product.n, product.k, product.inner_batch}) > largest_int)
    return "a size passes 2^31";
  if (a.pitch == 0 || b.pitch == 0 || c_pitch == 0)
    return "cuBLAS needs each matrix to have packed rows or packed columns";
  if (std::min({product.a.inner_batch_stride, product.b.inner_batch_stride,
                product.out.c.inner_batch_stride}) < 0) {
    return "cuBLAS takes no negative strides";
  }
  return known_fault({gpu.name, gpu.capability, wants_tensor_cores,
                      product.inner_batch > 1 && (product.a.inner_batch_stride == 0 ||
                                                  product.b.inner_batch_stride == 0)});
}

void ColumnMajor::finish_in_place(const CudaStream& stream) const {
  if (!has_epilogue()) return;
  numerics::Product rest = product;
  rest.out.alpha = 1;
  rest.out.beta = 0;
  finish(rest, {.first = rest.out.c}, stream);
}

}  // namespace dlops::cuda::cublas
