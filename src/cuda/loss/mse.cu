#include "core/lowering/loss.hpp"
#include "cuda/kernels.hpp"
#include "cuda/tree_sum.cuh"

namespace dlops::cuda {

namespace {

using numerics::MseProblem;

/// A block sums its span of the terms, and then writes that span's outputs from the cache.
__global__ void __launch_bounds__(GridSum::threads) mse_kernel(MseProblem problem, GridSum sum) {
  await_inputs();
  admit_next_kernel();
  const numerics::LossReduction& reduction = problem.reduction;
  const float divisor = reduction.given_divisor();
  const float scale = reduction.scale(divisor);
  if (reduction.reduces && reduction.loss != nullptr) {
    float total = 0;
    const bool has_total = sum.run([&](std::int64_t i) { return problem.term(i); }, total);
    if (has_total && threadIdx.x == 0) *reduction.loss = total / divisor;
  }
  for (std::int64_t i = sum.begin() + threadIdx.x; i < sum.end(); i += GridSum::threads) {
    const float term = problem.term(i);
    const float gradient = problem.gradient(i, reduction.upstream(i) * scale);
    if (!reduction.reduces && reduction.loss != nullptr) reduction.loss[i] = term;
    if (problem.grad_input.data != nullptr) problem.grad_input.put(i, gradient);
    if (problem.grad_target.data != nullptr) problem.grad_target.put(i, -gradient);
  }
}

void mse(const MseProblem& problem, core::Workspace workspace) {
  const GridSum sum = plan_grid_sum(problem.size, workspace);
  if (!workspace.sizing())
    stream_of(workspace).launch(mse_kernel, sum.blocks, GridSum::threads, problem, sum);
}

}  // namespace

void list_mse_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<MseLoss>(
      "cuda.tree", DeviceKind::cuda,
      [](const MseLoss& op, core::Workspace workspace) { core::lower(op, workspace, mse); }));
}

}  // namespace dlops::cuda
