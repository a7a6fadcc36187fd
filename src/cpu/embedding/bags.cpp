#include "cpu/embedding/table_rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

struct Maxima {
  alignas(64) float values[pass_columns];
  std::int32_t positions[pass_columns];

  HWY_INLINE void offer(int column, float value, std::int32_t position) {
    const bool replaces = numerics::replaces_maximum(values[column], positions[column], value);
    values[column] = replaces ? value : values[column];
    positions[column] = replaces ? position : positions[column];
  }

  HWY_INLINE void merge(const Maxima& later, int columns) {
    if (later.positions[0] < 0) return;
#pragma omp simd
    for (int column = 0; column < columns; ++column)
      offer(column, later.values[column], later.positions[column]);
  }
};

template <class State, class Chain, class Emit, class Direct>
void for_each_bag(const BagProblem& problem, core::Workspace workspace, Chain chain, Emit emit,
                  Direct direct, bool is_direct) {
  auto* const partials = take_partials<State>(problem.lookup.count, workspace);
  if (workspace.sizing()) return;
  reduce_runs(problem.bags.count, BagStarts(problem.bags), chain, emit, direct, is_direct, partials,
              problem.width, workspace.stream().threads);
}

bool has_packed_rows(const BagProblem& problem) {
  return problem.weight.column_stride == 1 || problem.width == 1;
}

HWY_NOINLINE void hold(HeldTerms& held, const BagProblem& problem, const RowFinder& finder,
                       std::int64_t begin, std::int64_t end, Columns columns) {
  const auto count = static_cast<int>(end - begin);
  held.dtype = problem.weight.data.dtype;
  held.columns = columns.count;
  held.prefetches = finder.is_far();
  finder.find(begin, count, columns, held.rows);
  std::ranges::fill(held.factors, 1.0F);
  for (int i = 0; problem.bags.weights.data != nullptr && i < count; ++i) {
    // Padding's weight may be infinite.
    if (held.rows[i] != zeros || !problem.lookup.is_padding(problem.lookup.ids[begin + i]))
      held.factors[i] = problem.bags.weights[begin + i];
  }
}

void sum_bags(const BagProblem& problem, core::Workspace workspace, std::atomic<bool>& met_bad_id) {
  const Bags& bags = problem.bags;
  const RowFinder finder(problem.lookup, problem.weight, problem.width, met_bad_id);
  const bool is_packed = has_packed_rows(problem);
  const auto chain = [&](Sums& sums, std::int64_t begin, std::int64_t end, Columns columns) {
    if (is_packed) {
      HeldTerms held;  // NOLINT(*-member-init): `hold` sets it
      hold(held, problem, finder, begin, end, columns);
      return held.sum_first(end - begin, sums.at);
    }
    bool first = true;
    RowReader(problem.lookup, problem.weight, columns, met_bad_id)
        .for_each_member(begin, end, [&](std::int64_t position, Row row) {
          sums.add(std::exchange(first, false), bags.weight(position), row.data, row.stride,
                   columns.count);
        });
    if (first) sums.clear(columns.count);
  };
  const auto divisor = [&](std::int64_t begin, std::int64_t end) {
    if (bags.mode != BagMode::mean) return 1.0F;
    return static_cast<float>(std::max<std::int64_t>(count_members(problem.lookup, begin, end), 1));
  };
  const auto emit = [&](std::int64_t bag, Sums& sums, Columns columns) {
    sums.finish(divisor(bags.begin(bag), bags.begin(bag + 1)), columns.count);
    convert(sums.at, 1, problem.y.at(bag, columns.first), problem.y.column_stride, columns.count);
  };
  const auto direct = [&](const ShortRuns& runs, Columns columns) {
    HeldTerms held;  // NOLINT(*-member-init): `hold` sets it
    hold(held, problem, finder, runs.bounds[0], runs.bounds[runs.count], columns);
    const bool is_mean = bags.mode == BagMode::mean;
    float divisors[numerics::row_fan_in];
    for (int i = 0; is_mean && i < runs.count; ++i)
      divisors[i] = divisor(runs.bounds[i], runs.bounds[i + 1]);
    const numerics::Rows<AnyFloat> y = problem.y;
    held.sum(
        runs, is_mean ? divisors : nullptr,
        [y, top = runs.first, columns](int i) { return y.at(top + i, columns.first); },
        y.column_stride, y.row_stride == columns.count * y.column_stride);
  };
  for_each_bag<Sums>(problem, workspace, chain, emit, direct, is_packed);
}

void max_bags(const BagProblem& problem, core::Workspace workspace, std::atomic<bool>& met_bad_id) {
  const auto chain = [&](Maxima& maxima, std::int64_t begin, std::int64_t end, Columns columns) {
    std::fill_n(maxima.values, columns.count, 0.0F);
    std::fill_n(maxima.positions, columns.count, -1);
    RowReader(problem.lookup, problem.weight, columns, met_bad_id)
        .for_each_member(begin, end, [&](std::int64_t position, Row member) {
          alignas(64) float widened[pass_columns];
          const FloatRun row = floats_of(member.data, member.stride, columns.count, widened);
          for_each_column(row.stride == 1, columns.count,
                          [&maxima, row, position](int column, auto step) {
                            maxima.offer(column, row.data[step(row.stride)],
                                         static_cast<std::int32_t>(position));
                          });
        });
  };
  const auto emit = [&](std::int64_t bag, const Maxima& maxima, Columns columns) {
    convert(maxima.values, 1, problem.y.at(bag, columns.first), problem.y.column_stride,
            columns.count);
    if (problem.max_positions.data == nullptr) return;
    std::int32_t* const to = problem.max_positions.at(bag, columns.first);
    const std::int64_t stride = problem.max_positions.column_stride;
    for_each_column(stride == 1, columns.count, [=, &maxima](int column, auto step) {
      to[step(stride)] = maxima.positions[column];
    });
  };
  // A few columns are taken one at a time, in registers.
  const RowFinder finder(problem.lookup, problem.weight, problem.width, met_bad_id);
  const bool is_direct = problem.width <= 4 && problem.lookup.padding < 0 &&
                         problem.weight.data.is_f32() && has_packed_rows(problem);
  const auto direct = [&](const ShortRuns& runs, Columns columns) {
    const std::int64_t begin = runs.bounds[0];
    const void* rows[RowFinder::most_rows];
    finder.find(begin, static_cast<int>(runs.bounds[runs.count] - begin), columns, rows);
    const auto y = problem.y;
    const auto winners = problem.max_positions;
    for (int column = 0; column < columns.count; ++column) {
      const auto value_at = [&](std::int64_t position) {
        return static_cast<const float*>(rows[position - begin])[column];
      };
      for (int i = 0; i < runs.count; ++i) {
        auto winner = static_cast<std::int32_t>(runs.bounds[i]);
        float best = value_at(winner);
        for (std::int32_t position = winner + 1; position < runs.bounds[i + 1]; ++position) {
          const bool replaces = numerics::replaces_maximum(best, 0, value_at(position));
          best = replaces ? value_at(position) : best;
          winner = replaces ? position : winner;
        }
        numerics::store(y.at(runs.first + i, column), best);
        if (winners.data != nullptr) *winners.at(runs.first + i, column) = winner;
      }
    }
  };
  for_each_bag<Maxima>(problem, workspace, chain, emit, direct, is_direct);
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(sum_bags);
HWY_EXPORT(max_bags);

bool reduce_bags(const BagProblem& problem, core::Workspace workspace) {
  const bool is_max = problem.bags.mode == BagMode::max;
  std::atomic<bool> met_bad_id = false;
  (is_max ? DLOPS_DISPATCH(max_bags) : DLOPS_DISPATCH(sum_bags))(problem, workspace, met_bad_id);
  return met_bad_id || problem.width == 0;
}

}  // namespace dlops::cpu
#endif
