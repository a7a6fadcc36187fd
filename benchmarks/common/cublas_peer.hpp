#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/replay.hpp"

namespace benchmarks {

inline void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

/// cuBLAS with fp32 sums and no TF32, called directly.
class CublasPeer {
 public:
  struct Way {
    std::string name;
    std::function<void()> run;
  };

  explicit CublasPeer(const dlops::Stream& stream)
      : stream_(stream), workspace_({workspace_bytes / 4}, dlops::DType::f32, stream) {
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle));
    handle_.reset(handle, cublasDestroy);
    check(cublasSetStream(handle, native(stream)));
    check(cublasSetWorkspace(handle, workspace_.data(), workspace_bytes));
  }

  /// cublasGemmEx and the algorithms that cuBLASLt rates best, for a product of packed matrices.
  /// cuBLAS is column-major, so it computes c's transpose from b and a.
  [[nodiscard]] std::vector<Way> ways(const dlops::Gemm& op) const {
    std::vector<Way> all{{"cublasGemmEx", [this, op] { gemm(op); }}};
    const auto product = describe(op);
    const auto a = layout(op.a);
    const auto b = layout(op.b);
    const auto c = layout(op.c);
    std::array<cublasLtMatmulHeuristicResult_t, 8> results{};
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(lt(), product.get(), b.get(), a.get(), c.get(), c.get(),
                                         preference().get(), results.size(), results.data(),
                                         &found));
    for (int index = 0; index < found; ++index) {
      all.push_back({"cuBLASLt " + std::to_string(index), [=, this, algo = results[index].algo] {
                       check(cublasLtMatmul(lt(), product.get(), &one, op.b.data(), b.get(),
                                            op.a.data(), a.get(), &zero, op.c.data(), c.get(),
                                            op.c.data(), c.get(), &algo, workspace_.data(),
                                            workspace_bytes, native(stream_)));
                     }});
    }
    return all;
  }

 private:
  static constexpr std::size_t workspace_bytes = 32 << 20;
  static constexpr float one = 1;
  static constexpr float zero = 0;

  static cublasOperation_t operation(bool transposes) {
    return transposes ? CUBLAS_OP_T : CUBLAS_OP_N;
  }

  /// A cuBLAS handle contains a cuBLASLt one.
  [[nodiscard]] cublasLtHandle_t lt() const {
    return reinterpret_cast<cublasLtHandle_t>(handle_.get());
  }

  static cudaDataType_t type_of(const dlops::ConstTensorView& matrix) {
    if (matrix.dtype() == dlops::DType::f32) return CUDA_R_32F;
    return matrix.dtype() == dlops::DType::f16 ? CUDA_R_16F : CUDA_R_16BF;
  }

  void gemm(const dlops::Gemm& op) const {
    check(cublasGemmEx_64(handle_.get(), operation(op.transpose_b), operation(op.transpose_a),
                          op.c.size(1), op.c.size(0), op.a.size(op.transpose_a ? 0 : 1), &one,
                          op.b.data(), type_of(op.b), op.b.size(1), op.a.data(), type_of(op.a),
                          op.a.size(1), &zero, op.c.data(), type_of(op.c), op.c.size(1),
                          CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  }

  static std::shared_ptr<cublasLtMatmulDescOpaque_t> describe(const dlops::Gemm& op) {
    cublasLtMatmulDesc_t product = nullptr;
    check(cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    for (const auto& [which, how] :
         {std::pair{CUBLASLT_MATMUL_DESC_TRANSA, operation(op.transpose_b)},
          std::pair{CUBLASLT_MATMUL_DESC_TRANSB, operation(op.transpose_a)}}) {
      check(cublasLtMatmulDescSetAttribute(product, which, &how, sizeof how));
    }
    return {product, cublasLtMatmulDescDestroy};
  }

  static std::shared_ptr<cublasLtMatrixLayoutOpaque_t> layout(
      const dlops::ConstTensorView& matrix) {
    cublasLtMatrixLayout_t created = nullptr;
    check(cublasLtMatrixLayoutCreate(&created, type_of(matrix), matrix.size(1), matrix.size(0),
                                     matrix.size(1)));
    return {created, cublasLtMatrixLayoutDestroy};
  }

  static std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> preference() {
    cublasLtMatmulPreference_t created = nullptr;
    check(cublasLtMatmulPreferenceCreate(&created));
    check(cublasLtMatmulPreferenceSetAttribute(created, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                               &workspace_bytes, sizeof workspace_bytes));
    return {created, cublasLtMatmulPreferenceDestroy};
  }

  dlops::Stream stream_;
  dlops::Tensor workspace_;
  std::shared_ptr<cublasContext> handle_;
};

}  // namespace benchmarks
