#include "core/lowering/loss.hpp"
#include "cpu/kernels.hpp"
#include "cpu/loss/elements.hpp"
#include "cpu/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

using numerics::MseProblem;

float mse_run(const MseProblem& problem, std::int64_t first, int count, float scale) {
  const numerics::LossReduction& reduction = problem.reduction;
  alignas(64) float buffers[2][run_floats];
  const float* const input = floats_of(stretch_of(problem.input, first, count), buffers[0]);
  const float* const target = floats_of(stretch_of(problem.target, first, count), buffers[1]);
  alignas(64) float values[run_floats];
  if (problem.grad_input.data != nullptr || problem.grad_target.data != nullptr) {
    scaled_upstream(reduction, first, count, scale, values);
    const auto gradient = [&](std::int64_t i) {
      return numerics::squared_error_gradient(input[i] - target[i], values[i]);
    };
    put_runs(problem.grad_input, first, count, gradient);
    put_runs(problem.grad_target, first, count, [&](std::int64_t i) { return -gradient(i); });
  }
  if (reduction.loss == nullptr) return 0;
  put_all({values}, 0, count,
          [=](std::int64_t i) { return numerics::squared_error(input[i] - target[i]); });
  return deliver_terms(reduction, first, count, values);
}

void mse(const MseProblem& problem, core::Workspace workspace) {
  run_element_loss(problem.size, problem.reduction, task_elements, workspace,
                   [&](std::int64_t first, int count, float scale) {
                     return mse_run(problem, first, count, scale);
                   });
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(mse);

void list_mse_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<MseLoss>("cpu.vector", DeviceKind::cpu,
                                                  [](const MseLoss& op, core::Workspace workspace) {
                                                    core::lower(op, workspace, DLOPS_DISPATCH(mse));
                                                  }));
}

}  // namespace dlops::cpu
#endif
