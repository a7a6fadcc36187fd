#pragma once

// What the kernels that call cuBLAS and cuBLASLt share.

#include <cublas_v2.h>

#include "cuda/product/mixed.hpp"
#include "cuda/runtime/vendor_library.hpp"

#define FROM_CUBLAS(name) DLOPS_VENDOR_FUNCTION(cublas::library(), decltype(name), name)

namespace dlops::cuda::cublas {

/// It brings cuBLASLt's functions too.
const VendorLibrary& library();

/// What cuBLAS asks for on Hopper. Without a workspace it would allocate during a capture.
inline constexpr std::int64_t workspace_bytes = 32 << 20;

/// `action` completes "cuBLAS failed to ...".
void check_blas(cublasStatus_t status, std::string_view action);

cublasHandle_t handle_of(CudaStream& stream);

/// A product as cuBLAS sees it. It is column-major, so it computes c's transpose, b · aᵀ.
struct ColumnMajor {
  struct Lines {
    bool terms_adjacent;
    int pitch;  ///< 0 unless its rows or its columns are packed
  };

  explicit ColumnMajor(const numerics::MixedProduct& given);

  /// Empty if cuBLAS can take it.
  [[nodiscard]] std::string_view objection(const Gpu& gpu, bool wants_tensor_cores) const;

  [[nodiscard]] cublasOperation_t first_operation() const {
    return b.terms_adjacent ? CUBLAS_OP_T : CUBLAS_OP_N;
  }
  [[nodiscard]] cublasOperation_t second_operation() const {
    return a.terms_adjacent ? CUBLAS_OP_N : CUBLAS_OP_T;
  }

  /// One in scratch has only its strides while that is being sized.
  [[nodiscard]] bool has_preactivation() const {
    const auto& kept = product.out.preactivation;
    return kept.data != nullptr || kept.row_stride != 0 || kept.column_stride != 0;
  }
  [[nodiscard]] bool has_epilogue() const {
    const numerics::MixedEpilogue& out = product.out;
    return out.bias.data != nullptr || has_preactivation() || out.activation != Activation::none;
  }
  /// Takes c, in f32, through what cuBLAS has left of the epilogue.
  void finish_in_place(const CudaStream& stream) const;

  numerics::MixedProduct product;  ///< with the rows of c packed, if they can be
  Lines a, b;
  int c_pitch;
};

void list_lt_kernels(core::KernelList& kernels);

}  // namespace dlops::cuda::cublas
