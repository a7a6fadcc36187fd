#pragma once

// The steps around a product whose views are not all f32.

#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

using Operand = numerics::Matrix<const numerics::AnyFloat>;

inline bool is_all_f32(const numerics::MixedEpilogue& out) {
  return out.c.data.is_f32() && out.bias.data.is_f32() && out.preactivation.data.is_f32();
}

/// Whether an operand is better read along its terms than along its rows.
inline bool runs_along_terms(const Operand& operand) {
  if (operand.row_stride == 0 || operand.column_stride == 0) return operand.row_stride != 1;
  return std::abs(operand.column_stride) <= std::abs(operand.row_stride);
}

/// From one line of a copy to the next. Lines are aligned to 16 bytes, and long ones to the
/// cache's.
inline std::int64_t copy_pitch(std::int64_t length, DType dtype) {
  return numerics::round_up(length, length > 64 && is_narrow(dtype) ? 64 : 8);
}

enum class OperandCopy : std::uint8_t { none, along_terms, along_rows };

/// The copy that reads an operand as it lies.
inline OperandCopy plain_copy(const Operand& operand) {
  return runs_along_terms(operand) ? OperandCopy::along_terms : OperandCopy::along_rows;
}

/// Replaces either operand, or both, by a copy in `dtype` with packed lines.
void repack_operands(numerics::MixedProduct& product, DType dtype, OperandCopy of_a,
                     OperandCopy of_b, core::Workspace& workspace);

/// Replaces both operands, which are f32, by the first of three such copies in bf16 that add up to
/// them. Each lies an `outer_batch_stride` from the next. `is_unfit` is set if some value is not
/// that sum, or is so large that a product might overflow.
void split_operands(numerics::MixedProduct& product, int* is_unfit, core::Workspace& workspace);

/// Room for `count` sums of each output, to be added in order.
struct GroupSums {
  GroupSums(const numerics::MixedProduct& product, std::int64_t groups, core::Workspace& workspace);

  numerics::Matrix<float> first;
  std::int64_t stride;
  std::int64_t count;
};

/// Takes the sums through the epilogue.
void finish_mixed(const numerics::MixedProduct& product, const GroupSums& sums,
                  const CudaStream& stream);

}  // namespace dlops::cuda
