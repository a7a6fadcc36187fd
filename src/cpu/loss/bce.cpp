#include "core/lowering/loss.hpp"
#include "cpu/kernels.hpp"
#include "cpu/loss/elements.hpp"
#include "cpu/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

/// Writes a run's outputs, and returns the tree of its terms if the loss needs that.
float bce_run(const numerics::BceProblem& problem, std::int64_t first, int count, float scale) {
  const numerics::LossReduction& reduction = problem.reduction;
  alignas(64) float buffers[4][run_floats];
  const auto read = [&](const numerics::FlatInput& view, float* buffer) -> const float* {
    if (view.data != nullptr) return floats_of(stretch_of(view, first, count), buffer);
    std::fill_n(buffer, count, 1.0F);
    return buffer;
  };
  const float* const logits = read(problem.logits, buffers[0]);
  const float* const target = read(problem.target, buffers[1]);
  const float* const weight = read(problem.weight, buffers[2]);
  const float* const pos_weight = read(problem.pos_weight, buffers[3]);

  alignas(64) float odds[run_floats];
  put_all({odds}, 0, count, [=](std::int64_t i) { return numerics::lesser_odds(logits[i]); });
  alignas(64) float g[run_floats];
  scaled_upstream(reduction, first, count, scale, g);
  const auto term = [&](std::int64_t i) __attribute__((always_inline)) {
    return numerics::BinaryTerm{logits[i], odds[i], target[i], weight[i], pos_weight[i]};
  };

  if (problem.grad_logits.data != nullptr) {
    put_all(stretch_of(problem.grad_logits, first, count),
            [&](std::int64_t i) { return term(i).logit_gradient(g[i]); });
  }
  if (problem.grad_target.data != nullptr) {
    put_all(stretch_of(problem.grad_target, first, count),
            [&](std::int64_t i) { return term(i).target_gradient(g[i]); });
  }
  if (reduction.loss == nullptr) return 0;
  alignas(64) float losses[tree_block];
  put_all({losses}, 0, count, [&](std::int64_t i) { return term(i).loss(); });
  return deliver_terms(reduction, first, count, losses);
}

void bce(const numerics::BceProblem& problem, core::Workspace workspace) {
  run_element_loss(problem.size, problem.reduction, task_elements / 4, workspace,
                   [&](std::int64_t first, int count, float scale) {
                     return bce_run(problem, first, count, scale);
                   });
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(bce);

void list_bce_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<BceWithLogits>(
      "cpu.vector", DeviceKind::cpu, [](const BceWithLogits& op, core::Workspace workspace) {
        core::lower(op, workspace, DLOPS_DISPATCH(bce));
      }));
}

}  // namespace dlops::cpu
#endif
