#include <atomic>

#include "cpu/embedding/embedding.hpp"
#include "cpu/embedding/held_terms-inl.hpp"
#include "cpu/embedding/reduce_runs-inl.hpp"
#include "cpu/embedding/row_sinks-inl.hpp"
#include "cpu/embedding/sort.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

/// Where a term's values lie in `grad_y`, and what multiplies them.
struct Origin {
  std::uint32_t row;
  float factor;
};

/// Each sorted term's bag and factor, in the sort's spare memory.
const Origin* find_bags(const TableGradientProblem& problem, const SortedIds& sorted,
                        Origin* by_position, int threads) {
  const Bags& bags = problem.bags;
  const std::int64_t grain = grain_for(numerics::ceil_div(bags.ids, bags.count + 1));
  parallel_ranges(threads, bags.count, grain, [&](std::int64_t bag, std::int64_t last_bag) {
    for (; bag < last_bag; ++bag) {
      const std::int64_t begin = bags.begin(bag);
      const std::int64_t end = bags.begin(bag + 1);
      const bool is_mean = bags.mode == BagMode::mean;
      const float share =
          is_mean ? 1.0F / static_cast<float>(count_members(problem.lookup, begin, end)) : 1.0F;
      for (std::int64_t position = begin; position < end; ++position) {
        by_position[position] = {static_cast<std::uint32_t>(bag),
                                 is_mean ? share : bags.weight(position)};
      }
    }
  });
  static_assert(sizeof(Origin) == sizeof(*sorted.spare));
  auto* const origins = reinterpret_cast<Origin*>(sorted.spare);
  parallel_ranges(threads, sorted.term_count(), task_elements,
                  [&](std::int64_t begin, std::int64_t end) {
                    for (; begin < end; ++begin)
                      origins[begin] = by_position[sorted.terms[begin].position];
                  });
  return origins;
}

struct Terms {
  const TableGradientProblem& problem;
  const SortedIds& sorted;
  const Origin* bags;  ///< null without

  [[nodiscard]] HWY_INLINE Origin origin(std::int64_t term) const {
    return bags != nullptr ? bags[term] : Origin{sorted.terms[term].position, 1.0F};
  }

  [[nodiscard]] bool can_hold() const {
    return !problem.is_max() && (problem.grad_y.column_stride == 1 || problem.width == 1);
  }

  HWY_NOINLINE void hold(HeldTerms& held, std::int64_t begin, std::int64_t end,
                         Columns columns) const {
    const numerics::BatchRows<const AnyFloat>& grad_y = problem.grad_y;
    const std::int64_t last = sorted.term_count() - 1;
    held.dtype = grad_y.data.dtype;
    held.columns = columns.count;
    held.prefetches = true;
    for (std::int64_t term = begin; term < end; ++term)
      held.factors[term - begin] = origin(term).factor;
    for (std::int64_t term = begin; term < end + HeldTerms::ahead; ++term)
      held.rows[term - begin] = grad_y.at(origin(std::min(term, last)).row, columns.first).raw;
  }

  void operator()(Sums& sums, std::int64_t begin, std::int64_t end, Columns columns) const {
    if (can_hold()) {
      HeldTerms held;  // NOLINT(*-member-init): `hold` sets it
      hold(held, begin, end, columns);
      return held.sum_first(end - begin, sums.at);
    }
    const numerics::BatchRows<const AnyFloat>& grad_y = problem.grad_y;
    const std::int64_t stride = grad_y.column_stride;
    const std::int64_t last = sorted.term_count() - 1;
    const int ahead = prefetch_distance(columns.count);
    if (problem.is_max()) sums.clear(columns.count);
    for (std::int64_t term = begin; term < end; ++term) {
      prefetch_row(grad_y.at(origin(std::min(term + ahead, last)).row, columns.first), stride,
                   columns.count);
      const auto [row, factor] = origin(term);
      const Source upstream = grad_y.at(row, columns.first);
      if (!problem.is_max()) {
        sums.add(term == begin, factor, upstream, stride, columns.count);
        continue;
      }
      alignas(64) float widened[pass_columns];
      const FloatRun values = floats_of(upstream, stride, columns.count, widened);
      const std::int32_t* const winners = problem.max_positions.at(row, columns.first);
      const std::int64_t winner_stride = problem.max_positions.column_stride;
      const auto position = static_cast<std::int32_t>(sorted.terms[term].position);
      for_each_column(values.stride == 1 && winner_stride == 1, columns.count,
                      [=, &sums](int column, auto step) {
                        const float value = values.data[step(values.stride)];
                        sums.at[column] += winners[step(winner_stride)] == position ? value : 0.0F;
                      });
    }
  }
};

void sum_rows(const TableGradientProblem& problem, bool has_bad_id, core::Workspace workspace) {
  const std::int64_t ids = problem.lookup.count;
  const std::int64_t covered =
      problem.has_bags && !workspace.sizing() ? problem.bags.begin(problem.bags.count) : ids;
  const SortedIds sorted = sort_ids(problem.lookup, covered, workspace);
  auto* const by_position = workspace.take<Origin>(problem.has_bags ? ids : 0);
  auto* const partials = take_partials<Sums>(ids, workspace);
  if (workspace.sizing()) return;

  const int threads = workspace.stream().threads;
  const Terms terms{problem, sorted,
                    problem.has_bags ? find_bags(problem, sorted, by_position, threads) : nullptr};
  const auto& update = problem.update;
  const numerics::RowRule rule = update.settings.rule(update.control.steps_taken());
  std::atomic<bool> skips = has_bad_id;
  const auto divisor = [&](std::int64_t run) {
    const std::uint32_t count = sorted.starts[run + 1] - sorted.starts[run];
    return problem.scale_by_frequency ? static_cast<float>(count) : 1.0F;
  };
  const numerics::Rows<AnyFloat>& dense = problem.dense.rows;
  const bool is_direct =
      terms.can_hold() && only_overwrites_dense(problem) && dense.column_stride == 1;
  const auto direct = [&](const ShortRuns& runs, Columns columns) {
    HeldTerms held;  // NOLINT(*-member-init): `hold` sets it
    terms.hold(held, runs.bounds[0], runs.bounds[runs.count], columns);
    float divisors[numerics::row_fan_in];
    for (int i = 0; i < runs.count; ++i) {
      prefetch_sinks(problem, sorted, runs.first + i, columns);
      divisors[i] = divisor(runs.first + i);
    }
    held.sum(
        runs, problem.scale_by_frequency ? divisors : nullptr,
        [&](int i) { return dense.at(sorted.row(runs.first + i), columns.first); }, 1,
        /*are_joined=*/false);
  };
  const auto pass = [&](bool stores_gradient, bool steps) {
    const auto emit = [&](std::int64_t run, Sums& sums, Columns columns) {
      sums.finish(divisor(run), columns.count);
      prefetch_sinks(problem, sorted, run, columns);
      if (stores_gradient) store_gradient(problem, run, sorted.row(run), sums, columns);
      if (steps) {
        update_row(update.state, rule, sorted.row(run), sums, columns);
      } else if (update.control.skip_nonfinite && !is_finite(sums, rule, columns)) {
        skips = true;
      }
    };
    reduce_runs(
        sorted.runs, [&](std::int64_t run) -> std::int64_t { return sorted.starts[run]; }, terms,
        emit, direct, is_direct, partials, problem.width, threads);
  };
  // Whether to skip is known only when every sum is, and they are not kept.
  pass(true, update.wanted && !skips && !update.control.skip_nonfinite);
  if (update.control.skip_nonfinite && !skips) pass(false, true);
  update.control.conclude(skips);

  if (problem.dense.wanted && !problem.dense.accumulate)
    zero_untouched_rows(problem, sorted, threads);
  if (problem.sparse.count != nullptr) {
    *problem.sparse.count = sorted.runs;
    parallel_ranges(threads, sorted.runs, task_elements, [&](std::int64_t run, std::int64_t end) {
      for (; run < end; ++run) problem.sparse.put_row(run, sorted.row(run));
    });
  }
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(sum_rows);

void table_gradient(const TableGradientProblem& problem, bool has_bad_id,
                    core::Workspace workspace) {
  DLOPS_DISPATCH(sum_rows)(problem, has_bad_id, workspace);
}

}  // namespace dlops::cpu
#endif
