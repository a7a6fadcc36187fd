#include "core/lowering/loss.hpp"
#include "cuda/kernels.hpp"
#include "cuda/lines/tiles.cuh"
#include "cuda/loss/labels.cuh"

namespace dlops::cuda {

namespace {

/// Threads share the gradient's lines, and the one that leads a line also reads its term.
template <class Tile>
__global__ void __launch_bounds__(max_threads_in_block)
    nll_kernel(const __grid_constant__ numerics::NllProblem problem, typename Tile::Plan plan,
               const float* total_weight, float* terms) {
  await_inputs();
  admit_next_kernel();
  const Tile tile(plan);
  if (tile.leads && tile.piece == 0 && problem.reduction.loss != nullptr)
    terms[tile.line] = problem.term(tile.line);
  if (plan.shape.length == 0) return;

  const std::int64_t label = problem.label(tile.line);
  const float gradient =
      problem.gradient(tile.line, problem.reduction.scale(divisor_of(problem, total_weight)));
  const numerics::OutputLines& to = problem.grad_input;
  const auto line = to.line(tile.line);
  tile.for_each_batch([&](const ThreadBatch& batch) {
    put(line, to.steps, to.accumulate, batch,
        [&](int i) { return batch.position(i) == label ? gradient : 0.0F; });
  });
}

void nll(const numerics::NllProblem& problem, core::Workspace workspace) {
  const LabelPasses passes(problem, workspace);
  if (workspace.sizing()) return;
  CudaStream& stream = stream_of(workspace);
  passes.before_rows(core::class_index_names<NllLoss>, stream);
  if (problem.rows > 0) {
    with_tiles(problem.gradient_shape, false, stream,
               [&]<class Tile>(std::type_identity<Tile>, const auto& plan) {
                 stream.launch(nll_kernel<Tile>, plan.blocks, plan.threads, problem, plan,
                               passes.total_weight, passes.terms);
               });
  }
  passes.after_rows(stream);
}

}  // namespace

void list_nll_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<NllLoss>(
      "cuda.tree", DeviceKind::cuda,
      [](const NllLoss& op, core::Workspace workspace) { core::lower(op, workspace, nll); }));
}

}  // namespace dlops::cuda
