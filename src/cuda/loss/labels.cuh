#pragma once

#include "core/lowering/loss.hpp"
#include "cuda/any_float.cuh"
#include "cuda/tree_sum.cuh"
#include "numerics/loss.hpp"

namespace dlops::cuda {

/// One for each row; null if they are not wanted.
using Terms = numerics::FloatAddress<numerics::AnyFloat>;

/// Stores `tree(terms) / D` as the loss. D is `*total_weight`, or the given one if that is null.
void reduce_terms(const numerics::LossReduction& reduction, const GridSum& sum, const float* terms,
                  const float* total_weight, const CudaStream& stream);

/// What the losses over classes launch around the kernel that takes their rows. One pass checks the
/// labels and sums their weights. It comes first if the gradients need that sum, and otherwise
/// last, where it reduces the terms too.
class LabelPasses {
 public:
  LabelPasses(const numerics::ClassTargets& targets, const core::IndexNames& names,
              bool wants_gradient, core::Workspace& workspace);

  void before_rows() const;
  void after_rows() const;
  /// Instead of all that, for a reduced NllLoss with no gradient.
  void pick_and_reduce(const numerics::InputLines& log_probabilities) const;

  float* total_weight;
  Terms terms;

 private:
  template <class Term>
  void check_labels(const Term& term) const;

  const numerics::ClassTargets& targets_;
  const core::IndexNames& names_;
  CudaStream& stream_;
  GridSum sum_;
  bool labels_first_;
};

__device__ __forceinline__ float scale_of(const numerics::ClassTargets& targets,
                                          const float* total_weight) {
  const numerics::LossReduction& reduction = targets.reduction;
  return reduction.scale(targets.divides_by_weights ? *total_weight : reduction.given_divisor());
}

}  // namespace dlops::cuda
