#include "core/lowering/loss.hpp"
#include "cuda/kernels.hpp"
#include "cuda/quad_pair.cuh"

namespace dlops::cuda {

namespace {

using numerics::MseProblem;

/// Each warp takes an equal part of its block's span, which is a subtree.
__global__ void __launch_bounds__(GridSum::threads)
    mse_kernel(const __grid_constant__ MseProblem problem, GridSum sum) {
  const numerics::LossReduction& reduction = problem.reduction;
  const std::int64_t part = sum.span / (GridSum::threads / warp_threads);
  const std::int64_t begin = sum.begin() + (thread_index() / warp_threads * part);
  const std::int64_t end = min(begin + part, problem.size);
  await_inputs();
  admit_next_kernel();
  const float scale = reduction.scale(reduction.given_divisor());
  const float shared = reduction.reduces ? reduction.upstream(0) : 1.0F;
  WarpTree<float, numerics::Add> tree;
  for (std::int64_t first = begin; first < end; first += warp_batch) {
    const QuadPair quads = QuadPair::of(first, end);
    BatchValues differences = fetch(problem.input, quads);
    const BatchValues target = fetch(problem.target, quads);
    BatchValues terms;
#pragma unroll
    for (int i = 0; i < batch_size; ++i) {
      differences.at[i] -= target.at[i];
      terms.at[i] = numerics::squared_error(differences.at[i]);
    }
    if (reduction.wants_total()) {
      tree.push(sum_quad_pairs(terms));
    } else if (reduction.loss != nullptr) {
      put(numerics::MixedSink{reduction.loss}, quads, [&](int i) { return terms.at[i]; });
    }
    if (problem.grad_input.data == nullptr && problem.grad_target.data == nullptr) continue;

    const BatchValues upstream =
        reduction.upstream_varies() ? fetch(reduction.grad_loss, quads) : BatchValues::all(shared);
    const auto gradient = [&](int i) {
      return numerics::squared_error_gradient(differences.at[i], upstream.at[i] * scale);
    };
    if (problem.grad_input.data != nullptr) put(problem.grad_input, quads, gradient);
    if (problem.grad_target.data != nullptr)
      put(problem.grad_target, quads, [&](int i) { return -gradient(i); });
  }
  if (!reduction.wants_total()) return;
  float total = fold_warps<numerics::Add>(tree.total());
  if (sum.finish(total) && threadIdx.x == 0)
    store(reduction.loss, Floats<1>{total / reduction.given_divisor()});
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
