#include <cstring>

#include "core/lowering/loss.hpp"
#include "cpu/kernels.hpp"
#include "cpu/lines/runs-inl.hpp"
#include "cpu/loss/totals-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

/// `picked_term` of each row, with the usual strides and the dtype taken out of the loop.
void pick_terms(const numerics::NllProblem& problem, std::int64_t first, int count,
                Destination terms) {
  const numerics::ClassTargets targets = problem;  // a copy, which the stores cannot alias
  const numerics::InputLines& input = problem.input;
  alignas(64) float buffer[run_floats];
  float* const to = terms.is_f32() ? terms.as() + first : buffer;
  if (input.steps.inner_axes == 0 && input.starts.is_even(first, count)) {
    const std::int64_t pitch = input.starts.stride();
    const std::int64_t stride = input.steps.stride();
    numerics::with_float_type(input.data.dtype, [&]<class T>(T) {
      const T* const values = input.line(first).as<T>();
      for (int i = 0; i < count; ++i) {
        const std::int64_t label = targets.label(first + i);
        to[i] = targets.counts(label) ? -values[(i * pitch) + (label * stride)] : 0.0F;
      }
    });
    // Without weights, the rest of the term is its last +0.
    put_all({to}, 0, count, [=](std::int64_t i) { return to[i] + 0.0F; });
    for (int i = 0; targets.class_weight != nullptr && i < count; ++i)
      to[i] = numerics::class_loss(targets.label_weight(targets.label(first + i)), to[i]) + 0.0F;
  } else {
    for (int i = 0; i < count; ++i) to[i] = targets.picked_term(input, first + i);
  }
  if (to == buffer) convert(buffer, 1, terms + first, 1, count);
}

/// For a gradient that is packed and overwritten: zeros, and then one element a row.
void place_gradients(const numerics::NllProblem& given, float scale, std::int64_t first,
                     int count) {
  const numerics::NllProblem problem = given;  // a copy, which the stores cannot alias
  const Destination rows = problem.grad_input.data + (first * problem.classes);
  std::memset(rows.raw, 0, count * problem.classes * rows.element_bytes());
  if (problem.class_weight != nullptr || problem.reduction.upstream_varies()) {
    for (int i = 0; i < count; ++i) {
      if (const std::int64_t label = problem.label(first + i); problem.counts(label))
        store(rows + ((i * problem.classes) + label), problem.gradient(first + i, scale));
    }
    return;
  }
  // All rows that count have the same gradient, so it is rounded once.
  int row = 0;
  while (row < count && !problem.counts(problem.label(first + row))) ++row;
  if (row == count) return;
  const auto place = [&]<class Bits>(Bits bits) {
    store(Destination{&bits, rows.dtype}, problem.gradient(first + row, scale));
    const Bits gradient = bits;
    for (; row < count; ++row) {
      if (const std::int64_t label = problem.label(first + row); problem.counts(label))
        rows.as<Bits>()[(row * problem.classes) + label] = gradient;
    }
  };
  rows.is_f32() ? place(float{}) : place(std::uint16_t{});
}

struct LabelledRows {
  std::int64_t labels[strip_columns];
  PerLine gradients;
};

void write_gradients(const numerics::NllProblem& problem, float scale, const LineTile& tile,
                     LabelledRows& rows) {
  for (int line = 0; line < tile.lines; ++line) {
    rows.labels[line] = problem.label(tile.first_line + line);
    rows.gradients[line] = problem.gradient(tile.first_line + line, scale);
  }
  const numerics::FlatOutput flat = tile.flat(problem.grad_input);
  alignas(64) float values[run_floats];
  for_each_run(tile, [&](const LineRun& run) {
    if (tile.across) {
      for (int step = 0; step < run.positions; ++step) {
        put_all({values}, step * run.lines, run.lines,
                [&rows, at = run.position + step](auto line) {
                  const float gradient = rows.gradients[line];
                  return rows.labels[line] == at ? gradient : 0.0F;
                });
      }
    } else {
      std::fill_n(values, run.count(), 0.0F);
      for (int line = 0; line < run.lines; ++line) {
        const std::int64_t label = rows.labels[run.line + line];
        if (label >= run.position && label < run.position + run.positions)
          values[(line * run.positions) + label - run.position] = rows.gradients[run.line + line];
      }
    }
    put_all(run.in(flat), [&](std::int64_t i) { return values[i]; });
  });
}

void nll(const numerics::NllProblem& problem, core::Workspace workspace) {
  const numerics::LossReduction& reduction = problem.reduction;
  const Destination terms = core::terms_of(problem, workspace);
  if (workspace.sizing()) return;

  const float divisor = scan_labels(problem, core::class_index_names<NllLoss>, workspace.stream());
  const float scale = reduction.scale(divisor);
  const int threads = workspace.stream().threads;
  const std::int64_t classes = problem.gradient_shape.length;
  const numerics::OutputLines& to = problem.grad_input;
  const bool is_packed = to.starts.inner_axes == 0 && to.steps.inner_axes == 0 &&
                         to.starts.outer_stride == classes && to.steps.outer_stride == 1;
  const bool places = classes > 0 && is_packed && !to.accumulate;
  if (places || terms != nullptr) {
    parallel_ranges(threads, problem.rows, grain_for(places ? classes + 4 : 4),
                    [&](std::int64_t begin, std::int64_t end) {
                      in_runs(begin, end, [&](std::int64_t first, int count) {
                        if (terms != nullptr) pick_terms(problem, first, count, terms);
                        if (places) place_gradients(problem, scale, first, count);
                      });
                    });
  }
  if (classes > 0 && !places) {
    LineTiling(problem.gradient_shape, threads)
        .run<LabelledRows>([&](const LineTile& tile, LabelledRows& rows) {
          write_gradients(problem, scale, tile, rows);
        });
  }
  reduce_rows(problem, terms, divisor, threads);
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(nll);

void list_nll_kernels(core::KernelList& kernels) {
  kernels.emplace_back(class_loss_kernel<NllLoss>(HWY_DISPATCH_TABLE(nll)));
}

}  // namespace dlops::cpu
#endif
