#include "core/lowering/loss.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "cpu/stretch.hpp"
#include "cpu/target.hpp"
#include "cpu/tree_sum.hpp"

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
  if (reduction.reduces || reduction.grad_loss == nullptr) {
    std::fill_n(g, count, reduction.upstream(0) * scale);
  } else {
    put_all({g}, 0, count, [&](std::int64_t i) { return reduction.grad_loss[first + i] * scale; });
  }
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
  put_all({reduction.reduces ? losses : reduction.loss + first}, 0, count,
          [&](std::int64_t i) { return term(i).loss(); });
  return reduction.reduces ? fold_block(losses, count) : 0;
}

void bce(const numerics::BceProblem& problem, core::Workspace workspace) {
  static_assert(run_floats == tree_block);
  const numerics::LossReduction& reduction = problem.reduction;
  const std::int64_t runs = numerics::ceil_div(problem.size, run_floats);
  auto* const partials = workspace.take<float>(runs);
  if (workspace.sizing()) return;
  const float divisor = reduction.given_divisor();
  const float scale = reduction.scale(divisor);
  parallel_ranges(workspace.stream().threads, problem.size, task_elements / 4,
                  [&](std::int64_t begin, std::int64_t end) {
                    in_runs(begin, end, [&](std::int64_t first, int count) {
                      partials[first / run_floats] = bce_run(problem, first, count, scale);
                    });
                  });
  if (reduction.reduces && reduction.loss != nullptr)
    *reduction.loss = tree_sum_of(partials, runs) / divisor;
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
