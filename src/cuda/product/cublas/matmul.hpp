#pragma once

#include <cublasLt.h>
#include <array>
#include <optional>

#include "cuda/product/cublas/calls.hpp"

namespace dlops::cuda::cublas {

/// How many of the algorithms that cuBLASLt rates best are candidates.
inline constexpr int most_algorithms = 8;

/// One product in cuBLASLt, with fp32 sums throughout.
class Matmul {
 public:
  Matmul(const numerics::MixedProduct& product, bool cuts_to_tf32, CudaStream& stream);

  /// Empty if cuBLASLt has an algorithm of this rank.
  [[nodiscard]] std::string_view objection(int rank) const;
  [[nodiscard]] bool fuses() const { return found_.fuses; }
  void run(int rank, void* workspace) const;

 private:
  struct Descriptors;
  struct Found {
    std::array<cublasLtMatmulAlgo_t, most_algorithms> algorithms;
    int count = 0;
    bool fuses = false;
  };

  [[nodiscard]] std::string_view first_objection() const;
  /// Empty if cuBLASLt has nothing like it.
  [[nodiscard]] std::optional<cublasLtEpilogue_t> fused_epilogue() const;
  [[nodiscard]] std::array<std::uint32_t, 3> alignments() const;
  [[nodiscard]] Found search(bool fuses) const;
  /// Remembered for the whole process.
  [[nodiscard]] Found find() const;
  [[nodiscard]] cublasLtHandle_t handle() const;

  ColumnMajor seen_;
  bool cuts_to_tf32_;
  CudaStream& stream_;
  std::string_view objection_;
  Found found_;
};

}  // namespace dlops::cuda::cublas
