#pragma once

// What becomes of a row's finished gradient.

#include "cuda/embedding/row_sums.cuh"

namespace dlops::cuda {

/// Fetches what `finish_row` reads.
__device__ __forceinline__ void prefetch_row(const RowSums& sums, std::uint32_t row, int column) {
  const numerics::TableGradientProblem& problem = sums.problem;
  const numerics::RowState& state = problem.update.state;
  const auto fetch = [&](const auto& table) {
    if (table.data != nullptr) prefetch(raw(table.at(row, column)));
  };
  if (sums.stores_gradient && problem.dense.accumulate) fetch(problem.dense.rows);
  if (!sums.updates) return;
  fetch(state.weight);
  fetch(state.master);
  fetch(state.first_moment);
  fetch(state.second_moment);
}

template <int Width>
__device__ __forceinline__ void update_row(const numerics::RowState& state,
                                           const numerics::RowRule& rule, std::uint32_t row,
                                           int column, const Floats<Width>& gradient) {
  const bool has_first = state.first_moment.data != nullptr;
  const bool has_second = state.second_moment.data != nullptr;
  const bool has_master = state.master.data != nullptr;
  Floats<Width> weight = has_master ? load<Width>(state.master.at(row, column))
                                    : load<Width>(state.weight.at(row, column));
  Floats<Width> first{};
  Floats<Width> second{};
  if (has_first) first = load<Width>(state.first_moment.at(row, column));
  if (has_second) second = load<Width>(state.second_moment.at(row, column));
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    numerics::ParameterElement element{weight.at[i], first.at[i], second.at[i], 0};
    rule(state.optimizer, element, gradient.at[i]);
    weight.at[i] = element.weight;
    first.at[i] = element.first_moment;
    second.at[i] = element.second_moment;
  }
  store(state.weight.at(row, column), weight);
  if (has_master) store(state.master.at(row, column), weight);
  if (has_first) store(state.first_moment.at(row, column), first);
  if (has_second) store(state.second_moment.at(row, column), second);
}

template <int Width>
__device__ __forceinline__ Floats<Width> row_gradient(const numerics::TableGradientProblem& problem,
                                                      int terms, const RowSum<Width>& sum) {
  return sum.finish(problem.scale_by_frequency ? static_cast<float>(terms) : 1.0F);
}

template <int Width>
__device__ __forceinline__ void store_dense(const numerics::DenseTableGradient& dense,
                                            std::uint32_t row, int column,
                                            const Floats<Width>& gradient) {
  const auto to = dense.rows.at(row, column);
  RowSum<Width> total{{gradient}};
  if (dense.accumulate) total.add(1.0F, load<Width>(to));
  store(to, total.planes[0]);
}

/// For any form of the gradient.
template <int Width>
__device__ __forceinline__ void finish_row(const RowSums& sums, int run, std::uint32_t row,
                                           int column, int terms, const RowSum<Width>& sum) {
  const numerics::TableGradientProblem& problem = sums.problem;
  const Floats<Width> gradient = row_gradient(problem, terms, sum);
  if (sums.stores_gradient && problem.dense.wanted)
    store_dense(problem.dense, row, column, gradient);
  if (sums.stores_gradient && problem.sparse.count != nullptr)
    store(problem.sparse.values.at(run, column), gradient);
  if (sums.finds_nonfinite) {
    const float unscale = sums.step->rule.factors.unscale;
    bool found = false;
#pragma unroll
    for (const float value : gradient.at) found |= !numerics::is_finite(value * unscale);
    if (found) *static_cast<volatile int*>(&sums.step->skips) = 1;
  }
  if (sums.updates) {
    const RowStep step = *sums.step;
    if (step.skips == 0) update_row(problem.update.state, step.rule, row, column, gradient);
  }
}

}  // namespace dlops::cuda
