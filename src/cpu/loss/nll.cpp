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

void nll(const numerics::NllProblem& problem, core::Workspace workspace) {
  const numerics::LossReduction& reduction = problem.reduction;
  const Destination terms = terms_of(problem, workspace);
  if (workspace.sizing()) return;

  const float divisor = divisor_of(problem);
  const float scale = reduction.scale(divisor);
  const LineTiling tiling(problem.gradient_shape, workspace.stream().threads);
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
