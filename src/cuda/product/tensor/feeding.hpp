#pragma once

// Whether a plan's kernel reads an operand where it lies or from a copy, and at what cost.

#include "cuda/product/tensor/plan.hpp"

namespace dlops::cuda::tensor {

/// Whether a 16-bit matrix has rows that are packed and aligned to 16 bytes.
bool has_aligned_rows(const Operand& matrix, std::int64_t rows, std::int64_t columns);

/// For an operand with packed lines: whether those are best taken along the terms.
bool has_packed_terms(const Operand& operand, std::int64_t rows, std::int64_t terms);

struct Feed {
  [[nodiscard]] OperandCopy copy() const {
    if (!is_copied) return OperandCopy::none;
    return along_terms ? OperandCopy::along_terms : OperandCopy::along_rows;
  }

  bool is_copied;
  /// What a tile reads in a step: a line for each of its rows, or lines of up to 64 rows for each
  /// term.
  double lines;
  /// How many of those straddle two cache lines, and how many share one with the next.
  double straddling, crowded;
  bool along_terms;
};

struct Feeding {
  Feed a, b;
};

/// For a product that the plan has oriented.
Feeding feeding_of(const Plan& plan, const numerics::MixedProduct& product, const Gpu& gpu);

}  // namespace dlops::cuda::tensor
