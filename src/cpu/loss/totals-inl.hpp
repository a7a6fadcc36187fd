// The sums over all rows that a loss over classes takes before and after them. Compiled once for
// each target.

#if defined(DLOPS_CPU_LOSS_TOTALS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_LOSS_TOTALS_INL
#undef DLOPS_CPU_LOSS_TOTALS_INL
#else
#define DLOPS_CPU_LOSS_TOTALS_INL
#endif

#include <atomic>

#include "cpu/lines/rows-inl.hpp"
#include "cpu/loss/labels.hpp"
#include "cpu/tree_sum.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

/// The tree of a term for each row, from `tree_of_run(first, count)`. Threads share pieces of a
/// power of two, which are subtrees.
template <class TreeOfRun>
float tree_of_rows(std::int64_t rows, int threads, const TreeOfRun& tree_of_run) {
  constexpr int most_pieces = 256;
  const auto span = static_cast<std::int64_t>(
      std::bit_ceil<std::uint64_t>(std::max(task_elements, numerics::ceil_div(rows, most_pieces))));
  float pieces[most_pieces];
  parallel_ranges(threads, rows, span, [&](std::int64_t begin, std::int64_t end) {
    numerics::TreeAccumulator<float> tree;
    in_runs(begin, end,
            [&](std::int64_t first, int count) { tree.push(tree_of_run(first, count)); });
    pieces[begin / span] = tree.total();
  });
  return tree_sum_of(pieces, numerics::ceil_div(rows, span));
}

/// Returns the tree of a run's weights, if the divisor needs it.
template <class Label>
HWY_INLINE float scan_run(const numerics::ClassTargets targets, std::int64_t first, int count,
                          std::atomic<bool>& any_bad) {
  const Label* const labels = static_cast<const Label*>(targets.labels) + first;
  std::int64_t valid = 0;
  std::int64_t ignored = 0;
  for (int i = 0; i < count; ++i) {
    valid += targets.counts(labels[i]) ? 1 : 0;
    ignored += labels[i] == targets.ignore_index ? 1 : 0;
  }
  if (valid + ignored < count) any_bad = true;
  // A run's tree of ones and zeros is exact.
  if (targets.class_weight == nullptr || !targets.divides_by_weights)
    return static_cast<float>(valid);
  alignas(64) float terms[run_floats];
  put_all({terms}, 0, count, [&](std::int64_t i) { return targets.label_weight(labels[i]); });
  return run_tree(terms, count);
}

/// Returns the loss's divisor, and records the first bad label.
inline float scan_labels(const numerics::ClassTargets& targets, const core::IndexNames& names,
                         detail::StreamState& stream) {
  if (!targets.has_labels) return targets.reduction.given_divisor();
  std::atomic<bool> any_bad = false;
  const float weights =
      tree_of_rows(targets.rows, stream.threads, [&](std::int64_t first, int count) {
        return targets.wide_labels ? scan_run<std::int64_t>(targets, first, count, any_bad)
                                   : scan_run<std::int32_t>(targets, first, count, any_bad);
      });
  if (any_bad) record_first_bad_label(targets, names, stream);
  return targets.divides_by_weights ? weights : targets.reduction.given_divisor();
}

inline void reduce_rows(const numerics::ClassTargets& targets, Destination terms, float divisor,
                        int threads) {
  if (!targets.reduction.wants_total()) return;
  const float total = tree_of_rows(targets.rows, threads, [=](std::int64_t first, int count) {
    return run_tree(terms.as() + first, count);
  });
  store(targets.reduction.loss, total / divisor);
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
