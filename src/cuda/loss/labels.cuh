#pragma once

#include "core/bad_index.hpp"
#include "cuda/tree_sum.cuh"
#include "numerics/loss.hpp"

namespace dlops::cuda {

/// Stores `tree(terms) / D` as the loss. D is `*total_weight`, or the given one if that is null.
void reduce_terms(const numerics::LossReduction& reduction, const GridSum& sum, const float* terms,
                  const float* total_weight, const CudaStream& stream);

/// What the losses over classes launch around the kernel that takes their rows.
struct LabelPasses {
  LabelPasses(const numerics::ClassTargets& of, core::Workspace& workspace);

  /// Checks the labels, and gives `total_weight`.
  void before_rows(const core::IndexNames& names, CudaStream& stream) const;
  /// Reduces `terms`.
  void after_rows(const CudaStream& stream) const;

  const numerics::ClassTargets& targets;
  GridSum sum;
  float* total_weight;
  float* terms;  ///< one for each row; null if they are not wanted
};

__device__ __forceinline__ float divisor_of(const numerics::ClassTargets& targets,
                                            const float* total_weight) {
  return targets.divides_by_weights ? *total_weight : targets.reduction.given_divisor();
}

}  // namespace dlops::cuda
