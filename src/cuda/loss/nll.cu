#include "core/lowering/loss.hpp"
#include "cuda/kernels.hpp"
#include "cuda/lines/rows.cuh"
#include "cuda/lines/tiles.cuh"
#include "cuda/loss/labels.cuh"

namespace dlops::cuda {

namespace {

/// Threads share the gradient's lines, and the one that leads a line also reads its term.
template <class Tile>
__global__ void __launch_bounds__(max_threads_in_block)
    nll_kernel(const __grid_constant__ numerics::NllProblem problem, typename Tile::Plan plan,
               const float* total_weight, Terms terms) {
  await_inputs();
  admit_next_kernel();
  const Tile tile(plan);
  if (tile.leads && tile.piece == 0 && terms != nullptr)
    store(terms + tile.line, Floats<1>{problem.picked_term(problem.input, tile.line)});
  if (plan.shape.length == 0) return;

  const std::int64_t label = problem.label(tile.line);
  const float gradient = problem.gradient(tile.line, scale_of(problem, total_weight));
  const numerics::OutputLines& to = problem.grad_input;
  const auto line = to.line(tile.line);
  tile.for_each_batch([&](const ThreadBatch& batch) {
    put(line, to.steps, to.accumulate, batch,
        [&](int i) { return batch.position(i) == label ? gradient : 0.0F; });
  });
}

/// The same for a gradient with packed rows.
template <class Share>
__global__ void __launch_bounds__(max_threads_in_block)
    nll_rows_kernel(const __grid_constant__ numerics::NllProblem problem, RowPlan plan,
                    const float* total_weight, Terms terms) {
  const Share share(plan);
  const numerics::MixedSink to{problem.grad_input.line(share.line), problem.grad_input.accumulate};
  await_inputs();
  admit_next_kernel();
  if (share.leads && share.row == share.line * plan.pieces && terms != nullptr)
    store(terms + share.line, Floats<1>{problem.picked_term(problem.input, share.line)});
  const std::int64_t label = problem.label(share.line);
  const float gradient = problem.gradient(share.line, scale_of(problem, total_weight));
  share.for_each_run([&](int run) {
    const int own = share.offset_of(label, run);
    share.put(to, run, [&](int i) { return share.offset(i) == own ? gradient : 0.0F; });
  });
}

void nll(const numerics::NllProblem& problem, core::Workspace workspace) {
  const numerics::LineShape& shape = problem.gradient_shape;
  const LabelPasses passes(problem, core::class_index_names<NllLoss>, shape.length > 0, workspace);
  if (workspace.sizing()) return;
  if (shape.length == 0 && problem.reduction.wants_total())
    return passes.pick_and_reduce(problem.input);

  passes.before_rows();
  const CudaStream& stream = stream_of(workspace);
  const auto launch = [&](auto* kernel, const auto& plan) {
    stream.launch(kernel, plan.blocks, plan.threads, problem, plan, passes.total_weight,
                  passes.terms);
  };
  if (problem.rows > 0 && shape.length > 0 && has_packed_lines(problem.grad_input)) {
    const RowPlan plan =
        RowPlan::for_writing(shape, are_quads(shape.length, problem.grad_input), stream.gpu);
    with_share(plan, [&]<class Share>(std::type_identity<Share>) {
      launch(nll_rows_kernel<Share>, plan);
    });
  } else if (problem.rows > 0) {
    with_tiles(shape, false, stream, [&]<class Tile>(std::type_identity<Tile>, const auto& plan) {
      launch(nll_kernel<Tile>, plan);
    });
  }
  passes.after_rows();
}

}  // namespace

void list_nll_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<NllLoss>(
      "cuda.tree", DeviceKind::cuda,
      [](const NllLoss& op, core::Workspace workspace) { core::lower(op, workspace, nll); }));
}

}  // namespace dlops::cuda
