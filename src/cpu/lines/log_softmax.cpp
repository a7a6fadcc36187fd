#include "core/lowering/log_softmax.hpp"
#include "cpu/kernels.hpp"
#include "cpu/largest_logit-inl.hpp"
#include "cpu/lines/runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

void find_largest(const numerics::InputLines& lines, const LineTile& tile, float* largest) {
  std::fill_n(largest, tile.lines, -numerics::infinity);
  alignas(64) float buffer[run_floats];
  for_each_run(tile, [&](auto run) {
    const float* const values = floats_of(run.in(lines), buffer);
    if constexpr (run.across) {
      put_all({largest}, 0, run.count,
              [=](std::int64_t i) { return numerics::larger_logit(largest[i], values[i]) + 0.0F; });
    } else {
      largest[run.line] =
          numerics::larger_logit(largest[run.line], largest_logit(values, run.count));
    }
  });
}

struct Normalisers {
  PerLine largest, sums;
};

void write_log_softmax(const numerics::LogSoftmaxProblem& problem, const LineTile& tile,
                       const Normalisers& state) {
  alignas(64) PerLine log_sums;
  put_all({log_sums}, 0, tile.lines,
          [&](std::int64_t line) { return numerics::log(state.sums[line]); });
  alignas(64) float buffer[run_floats];
  for_each_run(tile, [&](auto run) {
    const float* const x = floats_of(run.in(problem.x), buffer);
    put_all(run.in(problem.y), [&state, &log_sums, x, run](std::int64_t i) {
      const std::int64_t line = run.line_of(i);
      return numerics::log_probability(x[i], state.largest[line], log_sums[line]);
    });
  });
}

void log_softmax(const numerics::LogSoftmaxProblem& problem, core::Workspace workspace) {
  const LineTiling tiling(problem.shape, workspace.stream().threads);
  const LineTotals largest(tiling, find_largest, workspace);
  const LineTotals sums(tiling, sum_lines, workspace);
  if (workspace.sizing()) return;
  tiling.run<Normalisers>(
      [&](const LineTile& tile, Normalisers& state) {
        find_largest(problem.x, tile, largest.place(tile, state.largest));
      },
      [&](const LineTile& tile, Normalisers& state) {
        largest.join(tile, state.largest);
        sum_terms(problem.x, tile, sums.place(tile, state.sums),
                  [&state](float logit, std::int64_t line) {
                    return numerics::odds(logit, state.largest[line]);
                  });
      },
      [&](const LineTile& tile, Normalisers& state) {
        largest.join(tile, state.largest);
        sums.join(tile, state.sums);
        write_log_softmax(problem, tile, state);
      });
}

void write_gradient(const numerics::LogSoftmaxGradient& problem, const LineTile& tile,
                    const float* sums) {
  alignas(64) float buffers[2][run_floats];
  for_each_run(tile, [&](auto run) {
    const float* const y = floats_of(run.in(problem.y), buffers[0]);
    const float* const grad_y = floats_of(run.in(problem.grad_y), buffers[1]);
    put_all(run.in(problem.grad_x), [=](std::int64_t i) {
      return numerics::log_softmax_gradient(y[i], grad_y[i], sums[run.line_of(i)]);
    });
  });
}

void log_softmax_backward(const numerics::LogSoftmaxGradient& problem, core::Workspace workspace) {
  const LineTiling tiling(problem.shape, workspace.stream().threads);
  const LineTotals totals(tiling, sum_lines, workspace);
  if (workspace.sizing()) return;
  tiling.run<PerLine>(
      [&](const LineTile& tile, PerLine& sums) {
        sum_lines(problem.grad_y, tile, totals.place(tile, sums));
      },
      [&](const LineTile& tile, PerLine& sums) {
        totals.join(tile, sums);
        write_gradient(problem, tile, sums);
      });
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(log_softmax);
HWY_EXPORT(log_softmax_backward);

void list_log_softmax_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<LogSoftmaxForward>(
      "cpu.vector", DeviceKind::cpu, [](const LogSoftmaxForward& op, core::Workspace workspace) {
        core::lower(op, workspace, DLOPS_DISPATCH(log_softmax));
      }));
  kernels.emplace_back(core::make_kernel<LogSoftmaxBackward>(
      "cpu.vector", DeviceKind::cpu, [](const LogSoftmaxBackward& op, core::Workspace workspace) {
        core::lower(op, workspace, DLOPS_DISPATCH(log_softmax_backward));
      }));
}

}  // namespace dlops::cpu
#endif
