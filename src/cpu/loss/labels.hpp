#pragma once

// What the losses over classes do before and after their rows.

#include "core/bad_index.hpp"
#include "core/workspace.hpp"
#include "cpu/floats.hpp"
#include "cpu/tree_sum.hpp"
#include "numerics/loss.hpp"

namespace dlops::cpu {

DLOPS_SHARED float divisor_of(const numerics::ClassTargets& targets) {
  if (!targets.divides_by_weights) return targets.reduction.given_divisor();
  return tree_sum<float>(
      0, targets.rows, [&](std::int64_t row) { return targets.label_weight(targets.label(row)); });
}

/// Where the rows' terms go; null if they are not wanted.
inline Destination terms_of(const numerics::ClassTargets& targets, core::Workspace& workspace) {
  const numerics::LossReduction& reduction = targets.reduction;
  const Destination terms =
      reduction.reduces ? workspace.take<float>(targets.rows) : reduction.loss;
  return reduction.loss == nullptr ? Destination{} : terms;
}

DLOPS_SHARED void reduce_rows(const numerics::ClassTargets& targets, Destination terms,
                              float divisor) {
  if (!targets.reduction.wants_total()) return;
  const float* const stored = terms.as();
  store(targets.reduction.loss,
        tree_sum<float>(0, targets.rows, [=](std::int64_t row) { return stored[row]; }) / divisor);
}

/// Throws for the first bad label. Call it last, so that the outputs are complete, as on a GPU.
inline void check_labels(const numerics::ClassTargets& targets, const core::IndexNames& names) {
  for (std::int64_t row = 0; targets.has_labels && row < targets.rows; ++row) {
    if (targets.is_bad(targets.label(row)))
      core::BadIndex{&names, row, targets.label(row), targets.classes}.throw_error();
  }
}

}  // namespace dlops::cpu
