#pragma once

#include "cuda/embedding/bag_index.cuh"
#include "cuda/embedding/sort.cuh"

namespace dlops::cuda {

/// What one thread has worked out for an update.
struct RowStep {
  numerics::RowRule rule;
  int skips;
};

/// One pass over the sorted terms, which sums each row's and hands the result on.
struct RowSums {
  numerics::TableGradientProblem problem;
  SortedIds sorted;
  const BagTerm* bag_terms;
  Partials partials;
  RowZeroing zeroing;  ///< of which the rows that have terms are spared
  RowStep* step;
  bool stores_gradient;
  bool finds_nonfinite;
  bool updates;
};

void sum_rows(const RowSums& sums, int vector, const CudaStream& stream);

}  // namespace dlops::cuda
