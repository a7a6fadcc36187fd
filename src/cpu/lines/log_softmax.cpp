#include "core/lowering/log_softmax.hpp"
#include "cpu/interleaved-inl.hpp"
#include "cpu/kernels.hpp"
#include "cpu/lines/runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

HWY_NOINLINE void raise_to(float* so_far, const float* logits, int count) {
  put_all({so_far}, 0, count,
          [=](std::int64_t i) { return numerics::larger_logit(so_far[i], logits[i]) + 0.0F; });
}

void find_largest(const numerics::InputLines& lines, const LineTile& tile, float* largest) {
  const numerics::FlatInput flat = tile.flat(lines);
  std::fill_n(largest, tile.lines, -numerics::infinity);
  alignas(64) PerElement buffer;
  // Across, each element of a run has its own largest until the end.
  alignas(64) PerElement of_elements;
  int elements = 0;
  for_each_run(tile, [&](const LineRun& run) {
    const float* const values = floats_of_run(run, flat, buffer);
    if (tile.across) {
      if (elements == 0) std::fill_n(of_elements, elements = run.count(), -numerics::infinity);
      raise_to(of_elements, values, run.count());
    } else {
      fold_rows<Fold::largest>(values, run.lines, run.positions, of_elements);
      raise_to(largest + run.line, of_elements, run.lines);
    }
  });
  for (int first = 0; first < elements; first += tile.lines)
    raise_to(largest, of_elements + first, tile.lines);
}

struct Normalisers {
  PerLine largest, sums;
};

void write_log_softmax(const numerics::LogSoftmaxProblem& problem, const LineTile& tile,
                       const Normalisers& state) {
  alignas(64) PerLine log_sums;
  put_all({log_sums}, 0, tile.lines,
          [&](std::int64_t line) { return numerics::log(state.sums[line]); });
  const numerics::FlatInput flat_x = tile.flat(problem.x);
  const numerics::FlatOutput flat_y = tile.flat(problem.y);
  Spread spread_largest(tile, state.largest);
  Spread spread_log_sums(tile, log_sums);
  alignas(64) PerElement buffer;
  for_each_run(tile, [&](const LineRun& run) {
    const float* const x = floats_of_run(run, flat_x, buffer);
    with_flag(run.lines == 1, [&](auto one_line) {
      const auto largest = spread_largest.over(run, one_line);
      const auto log_sum = spread_log_sums.over(run, one_line);
      put_all(run.in(flat_y), [=](std::int64_t i) {
        return numerics::log_probability(x[i], largest[i], log_sum[i]);
      });
    });
  });
}

void sum_odds(const numerics::InputLines& lines, const LineTile& tile, const PerLine& of_lines,
              float* sums) {
  Spread spread(tile, of_lines);
  sum_terms(lines, tile, sums, [&](const LineRun& run, const float* x, float* odds) {
    with_flag(run.lines == 1, [&](auto one_line) {
      const auto largest = spread.over(run, one_line);
      put_all({odds}, 0, run.count(),
              [=](std::int64_t i) { return numerics::odds(x[i], largest[i]); });
    });
    return odds;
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
        sum_odds(problem.x, tile, state.largest, sums.place(tile, state.sums));
      },
      [&](const LineTile& tile, Normalisers& state) {
        largest.join(tile, state.largest);
        sums.join(tile, state.sums);
        write_log_softmax(problem, tile, state);
      });
}

HWY_INLINE interleaved::Floats floats_from(Spread::Same all, int /*first*/) { return all.value; }
HWY_INLINE interleaved::Floats floats_from(const float* each, int first) {
  return interleaved::load(each + first);
}

void write_gradient(const numerics::LogSoftmaxGradient& problem, const LineTile& tile,
                    const PerLine& sums) {
  const numerics::FlatInput flat_y = tile.flat(problem.y);
  const numerics::FlatInput flat_grad_y = tile.flat(problem.grad_y);
  const numerics::FlatOutput flat_grad_x = tile.flat(problem.grad_x);
  Spread spread(tile, sums);
  alignas(64) PerElement buffers[2];
  for_each_run(tile, [&](const LineRun& run) {
    const float* const y = floats_of_run(run, flat_y, buffers[0]);
    const float* const grad_y = floats_of_run(run, flat_grad_y, buffers[1]);
    with_flag(run.lines == 1, [&](auto one_line) {
      const auto sum = spread.over(run, one_line);
      const auto quick = [=](int first, float* to) {
        const interleaved::Floats logs = interleaved::load(y + first);
        if (!are_under(interleaved::exp_limit, logs)) return false;
        store(flush(fma(-exp(logs), floats_from(sum, first), interleaved::load(grad_y + first))),
              to);
        return true;
      };
      put_written(run.in(flat_grad_x), [&](float* to) {
        interleaved::write_all(to, run.count(), quick, [=](int i) {
          return numerics::log_softmax_gradient(y[i], grad_y[i], sum[i]);
        });
      });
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
