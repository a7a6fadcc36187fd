// LogSoftmax along packed rows, in one launch.

#include "core/lowering/log_softmax.hpp"
#include "cuda/kernels.hpp"
#include "cuda/lines/pairs.cuh"
#include "cuda/lines/rows.cuh"

namespace dlops::cuda {

namespace {

template <class Share>
__global__ void __launch_bounds__(max_threads_in_block)
    log_softmax_rows_kernel(const __grid_constant__ numerics::LogSoftmaxProblem problem,
                            RowPlan plan) {
  const Share share(plan);
  const auto x = problem.x.line(share.line);
  const numerics::MixedSink y{problem.y.line(share.line)};
  await_inputs();
  admit_next_kernel();
  typename Share::Values logits;
  const float largest = share.largest(x, logits);
  const float log_sum = numerics::log(share.sum([&](int run) {
    if (!Share::holds) logits = share.fetch(x, run, -numerics::infinity);
    return Share::Values::each([&](int i) { return numerics::odds(logits.at[i], largest); });
  }));
  share.for_each_run([&](int run) {
    if (!Share::holds) logits = share.fetch(x, run);
    share.put(y, run,
              [&](int i) { return numerics::log_probability(logits.at[i], largest, log_sum); });
  });
}

template <class Share>
__global__ void __launch_bounds__(max_threads_in_block)
    log_softmax_rows_kernel(const __grid_constant__ numerics::LogSoftmaxGradient problem,
                            RowPlan plan) {
  const Share share(plan);
  const auto y_line = problem.y.line(share.line);
  const auto grad_y_line = problem.grad_y.line(share.line);
  const numerics::MixedSink grad_x{problem.grad_x.line(share.line), problem.grad_x.accumulate};
  await_inputs();
  admit_next_kernel();
  typename Share::Values y;
  typename Share::Values grad_y;
  if (Share::holds) y = share.fetch(y_line, 0);
  const float sum = share.sum([&](int run) { return grad_y = share.fetch(grad_y_line, run); });
  share.for_each_run([&](int run) {
    if (!Share::holds) {
      y = share.fetch(y_line, run);
      grad_y = share.fetch(grad_y_line, run);
    }
    share.put(grad_x, run,
              [&](int i) { return numerics::log_softmax_gradient(y.at[i], grad_y.at[i], sum); });
  });
}

bool is_in_quads(const numerics::LogSoftmaxProblem& problem) {
  return are_quads(problem.shape.length, problem.x, problem.y);
}

bool is_in_quads(const numerics::LogSoftmaxGradient& problem) {
  return are_quads(problem.shape.length, problem.y, problem.grad_y, problem.grad_x);
}

template <class Problem>
void launch_rows(const Problem& problem, core::Workspace workspace) {
  if (workspace.sizing()) return;
  const CudaStream& stream = stream_of(workspace);
  const RowPlan plan = RowPlan::for_passes(problem.shape, is_in_quads(problem), stream.gpu);
  with_share(plan, [&]<class Share>(std::type_identity<Share>) {
    void (*const kernel)(Problem, RowPlan) = log_softmax_rows_kernel<Share>;
    stream.launch(kernel, plan.blocks, plan.threads, problem, plan);
  });
}

template <class... Others>
std::string_view why_not_rows(const Stream& stream, int axis, const Layout& first,
                              const Others&... others) {
  if (first.size(axis) < 2 || first.stride(axis) != 1 || (... || (others.stride(axis) != 1)))
    return "it takes lines of at least two adjacent elements";
  const numerics::LineShape shape{first.numel() / first.size(axis), first.size(axis), 1};
  if (are_pairs(shape)) return "so many pairs are better taken several a thread";
  if (are_better_cut(shape, stream_of(stream.state()).gpu))
    return "so few long lines are better shared among blocks";
  return {};
}

}  // namespace

void list_log_softmax_row_kernels(core::KernelList& kernels) {
  auto forward = core::make_kernel<LogSoftmaxForward>(
      "cuda.rows", DeviceKind::cuda, [](const LogSoftmaxForward& op, core::Workspace space) {
        core::lower(op, space, launch_rows);
      });
  forward.refusal = [dtypes = forward.refusal](const LogSoftmaxForward& op, const Stream& stream) {
    return core::first_reason(dtypes(op, stream), why_not_rows(stream, op.axis, op.x, op.y));
  };
  kernels.emplace_back(std::move(forward));

  auto backward = core::make_kernel<LogSoftmaxBackward>(
      "cuda.rows", DeviceKind::cuda, [](const LogSoftmaxBackward& op, core::Workspace space) {
        core::lower(op, space, launch_rows);
      });
  backward.refusal = [dtypes = backward.refusal](const LogSoftmaxBackward& op,
                                                 const Stream& stream) {
    if (!op.grad_x.present()) return std::string_view("no gradient is wanted");
    return core::first_reason(dtypes(op, stream),
                              why_not_rows(stream, op.axis, op.y, op.grad_y, op.grad_x));
  };
  kernels.emplace_back(std::move(backward));
}

}  // namespace dlops::cuda
