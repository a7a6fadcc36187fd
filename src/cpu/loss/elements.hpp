#pragma once

// What the losses with a term for each element share. They go a run of floats at a time.

#include "core/workspace.hpp"
#include "cpu/parallel.hpp"
#include "cpu/stretch.hpp"
#include "cpu/tree_sum.hpp"
#include "numerics/loss.hpp"

namespace dlops::cpu {

static_assert(run_floats == tree_block);

/// Each element's g.
DLOPS_SHARED void scaled_upstream(const numerics::LossReduction& reduction, std::int64_t first,
                                  int count, float scale, float* g) {
  if (reduction.upstream_varies()) {
    const float* const upstream = floats_of(stretch_of(reduction.grad_loss, first, count), g);
    put_all({g}, 0, count, [=](std::int64_t i) { return upstream[i] * scale; });
  } else {
    put_all({g}, 0, count,
            [shared = reduction.upstream(0) * scale](std::int64_t) { return shared; });
  }
}

/// Returns the terms' tree if the loss is reduced, and otherwise stores them.
DLOPS_SHARED float deliver_terms(const numerics::LossReduction& reduction, std::int64_t first,
                                 int count, float (&terms)[tree_block]) {
  if (reduction.reduces) return fold_block(terms, count);
  convert(terms, 1, reduction.loss + first, 1, count);
  return 0;
}

/// `run(first, count, scale)` writes a run's outputs, and returns what `deliver_terms` does.
template <class Run>
DLOPS_SHARED void run_element_loss(std::int64_t size, const numerics::LossReduction& reduction,
                                   std::int64_t grain, core::Workspace& workspace, const Run& run) {
  const std::int64_t runs = numerics::ceil_div(size, run_floats);
  auto* const partials = workspace.take<float>(runs);
  if (workspace.sizing()) return;
  const float divisor = reduction.given_divisor();
  const float scale = reduction.scale(divisor);
  parallel_ranges(workspace.stream().threads, size, grain,
                  [&](std::int64_t begin, std::int64_t end) {
                    in_runs(begin, end, [&](std::int64_t first, int count) {
                      partials[first / run_floats] = run(first, count, scale);
                    });
                  });
  if (reduction.wants_total()) store(reduction.loss, tree_sum_of(partials, runs) / divisor);
}

}  // namespace dlops::cpu
