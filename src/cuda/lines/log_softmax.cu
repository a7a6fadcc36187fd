// Lines of one piece take one launch, which reads them again from the cache for each step. For
// longer ones, earlier launches leave each line's maximum and sum in scratch.

#include "core/lowering/log_softmax.hpp"
#include "cuda/kernels.hpp"
#include "cuda/lines/pairs.cuh"
#include "cuda/lines/softmax_folds.cuh"

namespace dlops::cuda {

namespace {

template <class Tile>
__global__ void __launch_bounds__(max_threads_in_block)
    log_softmax_kernel(const __grid_constant__ numerics::LogSoftmaxProblem problem,
                       typename Tile::Plan plan, const float* maxima, const float* sums) {
  await_inputs();
  admit_next_kernel();
  const Tile tile(plan);
  const bool whole = plan.pieces == 1;
  const float largest = whole ? LargestFold{}(tile, problem.x) : maxima[tile.line];
  const float log_sum =
      numerics::log(whole ? sum_exponentials(tile, problem.x, largest) : sums[tile.line]);
  const auto x = problem.x.line(tile.line);
  const auto y = problem.y.line(tile.line);
  tile.for_each_batch([&](const ThreadBatch& batch) {
    const BatchValues logits = fetch(x, problem.x.steps, batch);
    put(y, problem.y.steps, false, batch,
        [&](int i) { return numerics::log_probability(logits.at[i], largest, log_sum); });
  });
}

template <class Tile>
__global__ void __launch_bounds__(max_threads_in_block)
    log_softmax_backward_kernel(const __grid_constant__ numerics::LogSoftmaxGradient problem,
                                typename Tile::Plan plan, const float* sums) {
  await_inputs();
  admit_next_kernel();
  const Tile tile(plan);
  const float sum = plan.pieces == 1 ? SumFold{}(tile, problem.grad_y) : sums[tile.line];
  const auto y_line = problem.y.line(tile.line);
  const auto grad_y_line = problem.grad_y.line(tile.line);
  const auto grad_x_line = problem.grad_x.line(tile.line);
  tile.for_each_batch([&](const ThreadBatch& batch) {
    const BatchValues y = fetch(y_line, problem.y.steps, batch);
    const BatchValues grad_y = fetch(grad_y_line, problem.grad_y.steps, batch);
    put(grad_x_line, problem.grad_x.steps, problem.grad_x.accumulate, batch,
        [&](int i) { return numerics::log_softmax_gradient(y.at[i], grad_y.at[i], sum); });
  });
}

__global__ void __launch_bounds__(pair_threads)
    log_softmax_pairs_kernel(const __grid_constant__ numerics::LogSoftmaxProblem problem) {
  await_inputs();
  admit_next_kernel();
  Pairs values(problem.x, problem.shape, -numerics::infinity);
#pragma unroll
  for (int i = 0; i < batch_size; ++i) {
    float& first = values.first.at[i];
    float& second = values.second.at[i];
    const float largest = fmaxf(first, second) + 0.0F;
    const float log_sum =
        numerics::log(numerics::odds(first, largest) + numerics::odds(second, largest));
    first = numerics::log_probability(first, largest, log_sum);
    second = numerics::log_probability(second, largest, log_sum);
  }
  values.put_in(problem.y, problem.shape);
}

__global__ void __launch_bounds__(pair_threads) log_softmax_pairs_backward_kernel(
    const __grid_constant__ numerics::LogSoftmaxGradient problem) {
  await_inputs();
  admit_next_kernel();
  Pairs values(problem.y, problem.shape, 0.0F);
  const Pairs grad_y(problem.grad_y, problem.shape, 0.0F);
#pragma unroll
  for (int i = 0; i < batch_size; ++i) {
    values.first.at[i] =
        numerics::log_softmax_gradient(values.first.at[i], grad_y.first.at[i], grad_y.sum(i));
    values.second.at[i] =
        numerics::log_softmax_gradient(values.second.at[i], grad_y.second.at[i], grad_y.sum(i));
  }
  values.put_in(problem.grad_x, problem.shape);
}

void log_softmax(const numerics::LogSoftmaxProblem& problem, core::Workspace workspace) {
  const CudaStream& stream = stream_of(workspace);
  if (are_pairs(problem.shape)) return launch_pairs(log_softmax_pairs_kernel, problem, workspace);
  with_tiles(problem.shape, true, stream,
             [&]<class Tile>(std::type_identity<Tile>, const auto& plan) {
               const float* const maxima =
                   fold_ahead(problem.shape, plan, problem.x, LargestFold{}, workspace);
               const float* const sums =
                   fold_ahead(problem.shape, plan, problem.x, ExponentialFold{maxima}, workspace);
               if (workspace.sizing()) return;
               stream.launch(log_softmax_kernel<Tile>, plan.blocks, plan.threads, problem, plan,
                             maxima, sums);
             });
}

void log_softmax_backward(const numerics::LogSoftmaxGradient& problem, core::Workspace workspace) {
  const CudaStream& stream = stream_of(workspace);
  if (are_pairs(problem.shape))
    return launch_pairs(log_softmax_pairs_backward_kernel, problem, workspace);
  with_tiles(problem.shape, true, stream,
             [&]<class Tile>(std::type_identity<Tile>, const auto& plan) {
               const float* const sums =
                   fold_ahead(problem.shape, plan, problem.grad_y, SumFold{}, workspace);
               if (workspace.sizing()) return;
               stream.launch(log_softmax_backward_kernel<Tile>, plan.blocks, plan.threads, problem,
                             plan, sums);
             });
}

}  // namespace

void list_log_softmax_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<LogSoftmaxForward>(
      "cuda.tree", DeviceKind::cuda, [](const LogSoftmaxForward& op, core::Workspace workspace) {
        core::lower(op, workspace, log_softmax);
      }));
  kernels.emplace_back(core::make_kernel<LogSoftmaxBackward>(
      "cuda.tree", DeviceKind::cuda, [](const LogSoftmaxBackward& op, core::Workspace workspace) {
        core::lower(op, workspace, log_softmax_backward);
      }));
}

}  // namespace dlops::cuda
