// What becomes of a row's finished gradient, compiled once for each target.

#if defined(DLOPS_CPU_EMBEDDING_ROW_SINKS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_EMBEDDING_ROW_SINKS_INL
#undef DLOPS_CPU_EMBEDDING_ROW_SINKS_INL
#else
#define DLOPS_CPU_EMBEDDING_ROW_SINKS_INL
#endif

#include "cpu/embedding/reduce_runs-inl.hpp"
#include "cpu/embedding/sort.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

/// Fetches the rows that a later run writes.
HWY_INLINE void prefetch_sinks(const TableGradientProblem& problem, const SortedIds& sorted,
                               std::int64_t run, Columns columns) {
  const std::uint32_t row =
      sorted.row(std::min(run + (prefetch_distance(columns.count) / 2), sorted.runs - 1));
  const RowState& state = problem.update.state;
  const auto prefetch = [&](const auto& table) __attribute__((always_inline)) {
    if (table.data != nullptr)
      prefetch_row(table.at(row, columns.first), table.column_stride, columns.count);
  };
  prefetch(problem.dense.rows);
  if (!problem.update.wanted) return;
  prefetch(state.weight);
  prefetch(state.master);
  prefetch(state.first_moment);
  prefetch(state.second_moment);
}

/// Calls `change(floats, stride)` on a row where it lies, or on a copy that is then rounded to it.
template <class Change>
HWY_INLINE void change_row(Destination row, std::int64_t stride, int columns, bool reads,
                           const Change& change) {
  alignas(64) float widened[pass_columns];
  if (!row.is_f32() && reads) convert(row, stride, widened, 1, columns);
  change(row.is_f32() ? row.as() : widened, row.is_f32() ? stride : 1);
  if (!row.is_f32()) convert(widened, 1, row, stride, columns);
}

HWY_INLINE void store_gradient(const TableGradientProblem& problem, std::int64_t run,
                               std::uint32_t row, const Sums& sums, Columns columns) {
  const auto put = [&](const numerics::Rows<AnyFloat>& rows, std::int64_t index, auto accumulate) {
    change_row(rows.at(index, columns.first), rows.column_stride, columns.count, accumulate,
               [&](float* to, std::int64_t stride) {
                 for_each_column(stride == 1, columns.count, [=, &sums](int column, auto step) {
                   to[step(stride)] =
                       accumulate ? to[step(stride)] + sums.at[column] : sums.at[column];
                 });
               });
  };
  if (problem.dense.wanted && problem.dense.accumulate) {
    put(problem.dense.rows, row, std::true_type{});
  } else if (problem.dense.wanted) {
    put(problem.dense.rows, row, std::false_type{});
  }
  if (problem.sparse.count != nullptr) put(problem.sparse.values, run, std::false_type{});
}

HWY_INLINE bool is_finite(const Sums& sums, const numerics::RowRule& rule, Columns columns) {
  int nonfinite = 0;
  for (int column = 0; column < columns.count; ++column)
    nonfinite |= numerics::is_finite(sums.at[column] * rule.factors.unscale) ? 0 : 1;
  return nonfinite == 0;
}

template <numerics::RowOptimizer Optimizer>
void update_row_by(const RowState& state, const numerics::RowRule rule, std::uint32_t row,
                   float* weight, std::int64_t weight_stride, const Sums& sums, Columns columns) {
  constexpr bool has_first = Optimizer == numerics::RowOptimizer::adam;
  constexpr bool has_second = Optimizer != numerics::RowOptimizer::sgd;
  float* const first = has_first ? state.first_moment.at(row, columns.first) : nullptr;
  float* const second = has_second ? state.second_moment.at(row, columns.first) : nullptr;
  const std::int64_t first_stride = state.first_moment.column_stride;
  const std::int64_t second_stride = state.second_moment.column_stride;
  const bool packed = weight_stride == 1 && first_stride == 1 && second_stride == 1;
  for_each_column(packed, columns.count, [=, &sums](int column, auto step) {
    numerics::ParameterElement element{weight[step(weight_stride)], 0, 0, 0};
    if constexpr (has_first) element.first_moment = first[step(first_stride)];
    if constexpr (has_second) element.second_moment = second[step(second_stride)];
    rule(Optimizer, element, sums.at[column]);
    weight[step(weight_stride)] = element.weight;
    if constexpr (has_first) first[step(first_stride)] = element.first_moment;
    if constexpr (has_second) second[step(second_stride)] = element.second_moment;
  });
}

HWY_INLINE void update_row(const RowState& state, const numerics::RowRule& rule, std::uint32_t row,
                           const Sums& sums, Columns columns) {
  using enum numerics::RowOptimizer;
  const auto step = [&](float* weight, std::int64_t stride) {
    const auto by =
        state.optimizer == sgd
            ? update_row_by<sgd>
            : (state.optimizer == adagrad ? update_row_by<adagrad> : update_row_by<adam>);
    by(state, rule, row, weight, stride, sums, columns);
  };
  const Destination weight = state.weight.at(row, columns.first);
  if (state.master.data == nullptr)
    return change_row(weight, state.weight.column_stride, columns.count, true, step);
  float* const master = state.master.at(row, columns.first);
  step(master, state.master.column_stride);
  convert(master, state.master.column_stride, weight, state.weight.column_stride, columns.count);
}

inline void zero_untouched_rows(const TableGradientProblem& problem, const SortedIds& sorted,
                                int threads) {
  const numerics::Rows<AnyFloat>& table = problem.dense.rows;
  const int width = problem.width;
  if (width == 0) return;
  parallel_ranges(threads, problem.lookup.table_rows, 4 * grain_for(width),
                  [&](std::int64_t begin, std::int64_t end) {
                    const auto* start = std::partition_point(
                        sorted.starts, sorted.starts + sorted.runs,
                        [&](std::uint32_t term) { return sorted.terms[term].row < begin; });
                    for (std::int64_t run = start - sorted.starts;
                         run < sorted.runs && sorted.row(run) < end; ++run) {
                      zero_rows(table, width, begin, sorted.row(run));
                      begin = std::int64_t{sorted.row(run)} + 1;
                    }
                    zero_rows(table, width, begin, end);
                  });
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
