#include "core/lowering/sum.hpp"
#include "cuda/kernels.hpp"
#include "cuda/lines/fold.cuh"
#include "cuda/lines/pairs.cuh"
#include "cuda/lines/rows.cuh"

namespace dlops::cuda {

namespace {

/// The sums of pieces go to `partials`.
template <class Share>
__global__ void __launch_bounds__(max_threads_in_block)
    sum_rows_kernel(const __grid_constant__ numerics::SumProblem problem, RowPlan plan,
                    float* partials) {
  const Share share(plan);
  const auto line = problem.x.line(share.line);
  await_inputs();
  admit_next_kernel();
  const float sum = share.sum([&](int run) { return share.fetch(line, run); });
  if (!share.leads) return;
  if (plan.pieces > 1) {
    partials[share.row] = sum;
  } else {
    finish_line(problem, share.line, sum);
  }
}

__global__ void __launch_bounds__(pair_threads)
    sum_pairs_kernel(const __grid_constant__ numerics::SumProblem problem) {
  await_inputs();
  admit_next_kernel();
  const Pairs x(problem.x, problem.shape, 0.0F);
  const auto divisor = static_cast<float>(numerics::read(problem.divisor));
  put(problem.y, ThreadBatch::in_grid(problem.shape.count),
      [&](int i) { return x.sum(i) / divisor; });
}

void sum_axes(const numerics::SumProblem& problem, core::Workspace workspace) {
  const numerics::LineShape& shape = problem.shape;
  const CudaStream& stream = stream_of(workspace);
  if (are_pairs(shape)) return launch_pairs(sum_pairs_kernel, problem, workspace);
  // A tile's thread takes up to a batch alone, which beats sharing it.
  if (shape.length <= batch_size || !has_packed_lines(problem.x))
    return fold_lines(problem, SumFold{}, workspace);
  const RowPlan plan = RowPlan::for_one_pass(shape, are_quads(shape.length, problem.x), stream.gpu);
  float* const partials = plan.pieces > 1 ? workspace.take<float>(plan.rows) : nullptr;
  if (!workspace.sizing()) {
    with_share(plan, [&]<class Share>(std::type_identity<Share>) {
      stream.launch(sum_rows_kernel<Share>, plan.blocks, plan.threads, problem, plan, partials);
    });
  }
  if (plan.pieces == 1) return;
  sum_axes({{shape.count, plan.pieces, 1},
            {partials, numerics::evenly(plan.pieces), numerics::evenly(1)},
            problem.y,
            problem.divisor},
           workspace);
}

}  // namespace

void list_sum_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<Sum>(
      "cuda.tree", DeviceKind::cuda,
      [](const Sum& op, core::Workspace workspace) { core::lower(op, workspace, sum_axes); }));
}

}  // namespace dlops::cuda
