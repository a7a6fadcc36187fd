#include <bit>

#include "cpu/column_trees.hpp"
#include "cpu/floats.hpp"
#include "cpu/parallel.hpp"
#include "cpu/product/gemm.hpp"
#include "cpu/specialise.hpp"
#include "cpu/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

using numerics::ceil_div;
using numerics::MixedActivationGradient;

/// A task's rows: a power of two, so that their tree is a subtree of the whole.
constexpr int task_levels = 6;
constexpr std::int64_t task_rows = 1 << task_levels;

/// `sums` is null if no bias gradient is wanted.
void run_strip(const MixedActivationGradient& problem, std::int64_t top, std::int64_t left,
               int columns, float* sums) {
  ColumnTrees<task_levels + 1> trees(columns);
  for (std::int64_t row = top; row < std::min(problem.rows, top + task_rows); ++row) {
    alignas(64) float widened[2][strip_columns];
    const float* values = floats_of(problem.grad_y.at(row, left), 1, columns, widened[0]).data;
    alignas(64) float unsaved[strip_columns];
    if (problem.activation != Activation::none) {
      const float* const saved =
          floats_of(problem.saved.at(row, left), 1, columns, widened[1]).data;
      float* const grad_z = problem.grad_z == nullptr
                                ? unsaved
                                : problem.grad_z.as() + (row * problem.columns) + left;
      with_activation(problem.activation, [=](auto activation) {
#pragma omp simd
        for (int i = 0; i < columns; ++i)
          grad_z[i] = numerics::activation_gradient(activation, saved[i], values[i]);
      });
      values = grad_z;
    }
    if (sums != nullptr) trees.push(values);
  }
  if (sums != nullptr) trees.total(sums);
}

void backward_strips(const MixedActivationGradient& problem, core::Workspace workspace) {
  const std::int64_t bands = ceil_div(problem.rows, task_rows);
  const std::int64_t strips = ceil_div(problem.columns, strip_columns);
  const bool sums = problem.grad_bias.data != nullptr;
  auto* const partials = workspace.take<float>(bands * problem.columns);
  if (workspace.sizing()) return;
  const int threads =
      problem.rows * problem.columns < task_elements ? 1 : workspace.stream().threads;
  const auto width_at = [&](std::int64_t left) {
    return static_cast<int>(std::min<std::int64_t>(strip_columns, problem.columns - left));
  };

  parallel_for(threads, bands * strips, [&](std::int64_t task, int) {
    const std::int64_t band = task / strips;
    const std::int64_t left = task % strips * strip_columns;
    run_strip(problem, band * task_rows, left, width_at(left),
              sums ? partials + (band * problem.columns) + left : nullptr);
  });
  if (!sums) return;
  parallel_for(
      bands * problem.columns < task_elements ? 1 : threads, strips, [&](std::int64_t strip, int) {
        const std::int64_t left = strip * strip_columns;
        ColumnTrees<std::bit_width<std::uint64_t>(max_elements / task_rows)> trees(width_at(left));
        for (std::int64_t band = 0; band < bands; ++band)
          trees.push(partials + (band * problem.columns) + left);
        float totals[strip_columns];
        trees.total(totals);
        put_all(problem.grad_bias, left, width_at(left), [&](std::int64_t i) { return totals[i]; });
      });
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(backward_strips);

void activation_backward(const numerics::MixedActivationGradient& problem,
                         core::Workspace workspace) {
  DLOPS_DISPATCH(backward_strips)(problem, workspace);
}

}  // namespace dlops::cpu
#endif
