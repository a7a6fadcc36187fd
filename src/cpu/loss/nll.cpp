#include <cstring>

#include "core/lowering/loss.hpp"
#include "cpu/kernels.hpp"
#include "cpu/lines/runs-inl.hpp"
#include "cpu/loss/labels.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

struct LabelledRows {
  std::int64_t labels[strip_columns];
  PerLine gradients;
};

/// With no gradient, or one that is packed and overwritten: zeros, and then one element a row.
void pick_rows(const numerics::NllProblem& given, Destination terms, float scale,
               std::int64_t begin, std::int64_t end) {
  const numerics::NllProblem problem = given;  // a copy, which the stores cannot alias
  const std::int64_t classes = problem.gradient_shape.length;
  const Destination gradient = problem.grad_input.data;
  if (classes > 0)
    std::memset((gradient + (begin * classes)).raw, 0,
                (end - begin) * classes * gradient.element_bytes());
  for (std::int64_t row = begin; row < end; ++row) {
    if (terms != nullptr) store(terms + row, problem.picked_term(problem.input, row));
    if (const std::int64_t label = problem.label(row); classes > 0 && problem.counts(label))
      store(gradient + ((row * classes) + label), problem.gradient(row, scale));
  }
}

void nll(const numerics::NllProblem& problem, core::Workspace workspace) {
  const numerics::LossReduction& reduction = problem.reduction;
  const Destination terms = terms_of(problem, workspace);
  if (workspace.sizing()) return;

  const float divisor = divisor_of(problem);
  const float scale = reduction.scale(divisor);
  const int threads = workspace.stream().threads;
  const std::int64_t classes = problem.gradient_shape.length;
  const numerics::OutputLines& to = problem.grad_input;
  const bool is_packed = to.starts.inner_axes == 0 && to.steps.inner_axes == 0 &&
                         to.starts.outer_stride == classes && to.steps.outer_stride == 1;
  if (classes == 0 || (is_packed && !to.accumulate)) {
    parallel_ranges(threads, problem.rows, grain_for(classes + 16),
                    [&](std::int64_t begin, std::int64_t end) {
                      pick_rows(problem, terms, scale, begin, end);
                    });
    return reduce_rows(problem, terms, divisor);
  }
  const LineTiling tiling(problem.gradient_shape, threads);
  tiling.run<LabelledRows>([&](const LineTile& tile, LabelledRows& rows) {
    for (int line = 0; line < tile.lines; ++line) {
      const std::int64_t row = tile.first_line + line;
      if (tile.begin == 0 && terms != nullptr)
        store(terms + row, problem.picked_term(problem.input, row));
      rows.labels[line] = problem.label(row);
      rows.gradients[line] = problem.gradient(row, scale);
    }
    for_each_run(tile, [&](auto run) {
      put_all(run.in(problem.grad_input), [&rows, run](std::int64_t i) {
        const float gradient = rows.gradients[run.line_of(i)];
        return run.position_of(i) == rows.labels[run.line_of(i)] ? gradient : 0.0F;
      });
    });
  });
  reduce_rows(problem, terms, divisor);
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(nll);

void list_nll_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<NllLoss>(
      "cpu.vector", DeviceKind::cpu, [](const NllLoss& op, core::Workspace workspace) {
        const numerics::ClassTargets targets = core::lower(op, workspace, DLOPS_DISPATCH(nll));
        if (!workspace.sizing()) check_labels(targets, core::class_index_names<NllLoss>);
      }));
}

}  // namespace dlops::cpu
#endif
