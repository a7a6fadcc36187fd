#pragma once

// What the losses over classes do before and after their rows.

#include "core/lowering/loss.hpp"
#include "cpu/stretch.hpp"
#include "cpu/tree_sum.hpp"
#include "numerics/loss.hpp"

namespace dlops::cpu {

/// How many of a run's labels are valid classes, or else how many are bad.
template <bool Bad>
DLOPS_SHARED int count_labels(const numerics::ClassTargets targets, std::int64_t first, int count) {
  const auto scan = [&](const auto* labels) __attribute__((always_inline)) {
    std::int64_t found = 0;
    for (std::int64_t row = first; row < first + count; ++row)
      found += (Bad ? targets.is_bad(labels[row]) : targets.counts(labels[row])) ? 1 : 0;
    return static_cast<int>(found);
  };
  return targets.wide_labels ? scan(static_cast<const std::int64_t*>(targets.labels))
                             : scan(static_cast<const std::int32_t*>(targets.labels));
}

DLOPS_SHARED float divisor_of(const numerics::ClassTargets& targets) {
  if (!targets.divides_by_weights) return targets.reduction.given_divisor();
  if (targets.class_weight != nullptr) {
    return tree_sum<float>(0, targets.rows, [&](std::int64_t row) {
      return targets.label_weight(targets.label(row));
    });
  }
  // A run's tree of ones and zeros is exact.
  numerics::TreeAccumulator<float> tree;
  in_runs(0, targets.rows, [&](std::int64_t first, int count) __attribute__((always_inline)) {
    tree.push(static_cast<float>(count_labels<false>(targets, first, count)));
  });
  return tree.total();
}

DLOPS_SHARED void reduce_rows(const numerics::ClassTargets& targets, Destination terms,
                              float divisor) {
  if (!targets.reduction.wants_total()) return;
  const float* const stored = terms.as();
  store(targets.reduction.loss,
        tree_sum<float>(0, targets.rows, [=](std::int64_t row) { return stored[row]; }) / divisor);
}

/// Throws for the first bad label. Call it last, so that the outputs are complete, as on a GPU.
DLOPS_SHARED void check_labels(const numerics::ClassTargets& targets,
                               const core::IndexNames& names) {
  if (!targets.has_labels) return;
  in_runs(0, targets.rows, [&](std::int64_t row, int count) __attribute__((always_inline)) {
    if (count_labels<true>(targets, row, count) == 0) return;
    while (!targets.is_bad(targets.label(row))) ++row;
    core::BadIndex{&names, row, targets.label(row), targets.classes}.throw_error();
  });
}

}  // namespace dlops::cpu
