#include "core/lowering/activation.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "cpu/stretch.hpp"
#include "cpu/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

template <Activation Kind>
void activate_run(const numerics::ActivationProblem& problem, std::int64_t first, int count) {
  alignas(64) float buffers[2][run_floats];
  const float* const values = floats_of(stretch_of(problem.values, first, count), buffers[0]);
  const auto result = stretch_of(problem.result, first, count);
  if (problem.grad_y.data == nullptr) {
    put_all(result, [=](std::int64_t i) { return numerics::activate(Kind, values[i]); });
    return;
  }
  const float* const grad_y = floats_of(stretch_of(problem.grad_y, first, count), buffers[1]);
  put_all(result, [=](std::int64_t i) {
    return numerics::activation_gradient(Kind, values[i], grad_y[i]);
  });
}

void activate_all(const numerics::ActivationProblem& problem, detail::StreamState& stream) {
  parallel_ranges(
      stream.threads, problem.size, task_elements, [&](std::int64_t begin, std::int64_t end) {
        in_runs(begin, end, [&](std::int64_t first, int count) {
          with_activation(problem.activation,
                          [&](auto kind) { activate_run<kind>(problem, first, count); });
        });
      });
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(activate_all);

void list_activation_kernels(core::KernelList& kernels) {
  const auto routine = [](const auto& op, core::Workspace workspace) {
    core::lower(op, workspace, DLOPS_DISPATCH(activate_all));
  };
  kernels.emplace_back(
      core::make_kernel<ActivationForward>("cpu.vector", DeviceKind::cpu, routine));
  kernels.emplace_back(
      core::make_kernel<ActivationBackward>("cpu.vector", DeviceKind::cpu, routine));
}

}  // namespace dlops::cpu
#endif
