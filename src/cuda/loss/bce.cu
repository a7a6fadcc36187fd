#include "core/lowering/loss.hpp"
#include "cuda/batch.cuh"
#include "cuda/kernels.hpp"
#include "cuda/loss/labels.cuh"

namespace dlops::cuda {

namespace {

constexpr int bce_threads = 256;

/// A thread takes one batch, and a block's terms are a subtree, which goes to `partials`. A single
/// block finishes the loss itself.
__global__ void __launch_bounds__(bce_threads, 2)
    bce_kernel(const __grid_constant__ numerics::BceProblem problem, float* partials) {
  await_inputs();
  admit_next_kernel();
  const numerics::LossReduction& reduction = problem.reduction;
  const ThreadBatch batch = ThreadBatch::in_grid(problem.size);
  const auto or_ones = [&](const numerics::FlatInput& view) {
    return view.data == nullptr ? BatchValues::all(1) : fetch(view, batch);
  };
  const BatchValues logits = fetch(problem.logits, batch);
  const BatchValues target = fetch(problem.target, batch);
  const BatchValues weight = or_ones(problem.weight);
  const BatchValues pos_weight = or_ones(problem.pos_weight);
  const float divisor = reduction.given_divisor();
  const float scale = reduction.scale(divisor);
  numerics::BinaryTerm terms[batch_size];
  float g[batch_size];
#pragma unroll
  for (int i = 0; i < batch_size; ++i) {
    terms[i] = {logits.at[i], numerics::lesser_odds(logits.at[i]), target.at[i], weight.at[i],
                pos_weight.at[i]};
    g[i] = i < batch.count ? reduction.upstream(batch.position(i)) * scale : 0.0F;
  }

  if (problem.grad_logits.data != nullptr)
    put(problem.grad_logits, batch, [&](int i) { return terms[i].logit_gradient(g[i]); });
  if (problem.grad_target.data != nullptr)
    put(problem.grad_target, batch, [&](int i) { return terms[i].target_gradient(g[i]); });
  if (reduction.loss == nullptr) return;

  BatchValues losses;
#pragma unroll
  for (int i = 0; i < batch_size; ++i) {
    losses.at[i] = i < batch.count ? terms[i].loss() : 0.0F;
    if (i < batch.count && !reduction.reduces)
      store(reduction.loss + batch.position(i), Floats<1>{losses.at[i]});
  }
  if (!reduction.reduces) return;
  const float total = fold_warps<numerics::Add>(fold_team<numerics::Add>(losses.at, warp_threads));
  if (threadIdx.x != 0) return;
  if (gridDim.x == 1) {
    store(reduction.loss, Floats<1>{(total + 0.0F) / divisor});
  } else {
    partials[blockIdx.x] = total;
  }
}

void bce(const numerics::BceProblem& problem, core::Workspace workspace) {
  const std::int64_t blocks =
      std::max<std::int64_t>(1, numerics::ceil_div(problem.size, bce_threads * batch_size));
  auto* const partials = workspace.take<float>(blocks);
  const GridSum sum = plan_grid_sum(blocks, workspace);
  if (workspace.sizing()) return;
  const CudaStream& stream = stream_of(workspace);
  stream.launch(bce_kernel, blocks, bce_threads, problem, partials);
  if (blocks > 1) reduce_terms(problem.reduction, sum, partials, nullptr, stream);
}

}  // namespace

void list_bce_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<BceWithLogits>(
      "cuda.tree", DeviceKind::cuda,
      [](const BceWithLogits& op, core::Workspace workspace) { core::lower(op, workspace, bce); }));
}

}  // namespace dlops::cuda
