
#include "core/lowering/loss.hpp"
#include "cpu/kernels.hpp"
#include "cpu/largest_logit-inl.hpp"
#include "cpu/loss/elements.hpp"
#include "cpu/loss/labels.hpp"
#include "cpu/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

using numerics::CrossEntropyProblem;
using numerics::MseProblem;

float mse_run(const MseProblem& problem, std::int64_t first, int count, float scale) {
  const numerics::LossReduction& reduction = problem.reduction;
  alignas(64) float buffers[2][run_floats];
  const float* const input = floats_of(stretch_of(problem.input, first, count), buffers[0]);
  const float* const target = floats_of(stretch_of(problem.target, first, count), buffers[1]);
  alignas(64) float values[run_floats];
  if (problem.grad_input.data != nullptr || problem.grad_target.data != nullptr) {
    scaled_upstream(reduction, first, count, scale, values);
    const auto gradient = [&](std::int64_t i) {
      return numerics::squared_error_gradient(input[i] - target[i], values[i]);
    };
    put_runs(problem.grad_input, first, count, gradient);
    put_runs(problem.grad_target, first, count, [&](std::int64_t i) { return -gradient(i); });
  }
  if (reduction.loss == nullptr) return 0;
  put_all({values}, 0, count,
          [=](std::int64_t i) { return numerics::squared_error(input[i] - target[i]); });
  return deliver_terms(reduction, first, count, values);
}

void mse(const MseProblem& problem, core::Workspace workspace) {
  run_element_loss(problem.size, problem.reduction, task_elements, workspace,
                   [&](std::int64_t first, int count, float scale) {
                     return mse_run(problem, first, count, scale);
                   });
}

/// One worker's arrays, of a float for each class.
struct RowBuffers {
  float* exponentials;
  float* shares;
  float* logits;  ///< if they need widening
  const float* weights;
};

/// Writes a row's gradients, and returns its term of the loss.
float cross_entropy_row(const CrossEntropyProblem& given, std::int64_t row, float scale,
                        RowBuffers buffers) {
  const CrossEntropyProblem problem = given;  // a copy, which the stores cannot alias
  const std::int64_t classes = problem.classes;
  const std::int64_t first = row * classes;
  const std::int64_t label = problem.has_labels ? problem.label(row) : -1;
  if (problem.has_labels && !problem.counts(label)) {
    put_runs(problem.grad_logits, first, classes, [](std::int64_t) { return 0.0F; });
    return 0;
  }

  const float* const logits = floats_of(problem.logits + first, 1, classes, buffers.logits).data;
  const float largest = largest_logit(logits, classes);
  const auto sum = tree_sum<float>(0, classes, [&, to = buffers.exponentials](std::int64_t c) {
    return to[c] = numerics::odds(logits[c], largest);
  });
  const float log_sum = numerics::log(sum);
  const auto surprise = [=](std::int64_t c) {
    return numerics::surprise(logits[c], largest, log_sum);
  };

  if (problem.has_labels) {
    // One-hot shares stay zeros from row to row, but for the label's.
    if (!problem.is_one_hot()) {
      put_all({buffers.shares}, 0, classes,
              [&](std::int64_t c) { return problem.share(0.0F, buffers.weights[c]); });
    }
    buffers.shares[label] = problem.share(1.0F, buffers.weights[label]);
  } else {
    const float* const chances =
        floats_of(problem.probabilities + first, 1, classes, buffers.shares).data;
    put_all({buffers.shares}, 0, classes,
            [&](std::int64_t c) { return problem.share(chances[c], buffers.weights[c]); });
  }
  const auto share = [&](std::int64_t c) { return buffers.shares[c]; };
  const auto loss = [&](std::int64_t c) { return numerics::class_loss(share(c), surprise(c)); };

  const float g = problem.reduction.upstream(row) * scale;
  const float shares_over_sum =
      (problem.is_one_hot() ? share(label) + 0.0F : tree_sum<float>(0, classes, share)) / sum;
  put_runs(problem.grad_logits, first, classes, [&](std::int64_t c) {
    return numerics::logit_gradient(g, buffers.exponentials[c], shares_over_sum, share(c));
  });
  put_runs(problem.grad_target, first, classes, [&](std::int64_t c) {
    return problem.target_gradient(g, buffers.weights[c], surprise(c));
  });
  if (!problem.is_one_hot()) return tree_sum<float>(0, classes, loss);
  const float term = loss(label) + 0.0F;
  buffers.shares[label] = 0;
  return term;
}

void cross_entropy(const CrossEntropyProblem& problem, core::Workspace workspace) {
  const std::int64_t grain = grain_for(4 * (problem.classes + 16));
  const std::int64_t tasks = numerics::ceil_div(problem.rows, grain);
  const int threads = tasks > 1 ? workspace.stream().threads : 1;
  const std::int64_t workers = std::min<std::int64_t>(threads, tasks);
  const std::int64_t pitch = numerics::round_up(problem.classes, 16);
  const std::int64_t each = (problem.logits.is_f32() ? 2 : 3) * pitch;
  auto* const weights = workspace.take<float>(pitch);
  auto* const buffers = workspace.take<float>(each * workers);
  const Destination terms = terms_of(problem, workspace);
  if (workspace.sizing()) return;

  for (std::int64_t c = 0; c < problem.classes; ++c) weights[c] = problem.weight(c);
  for (std::int64_t worker = 0; worker < workers; ++worker)
    std::fill_n(buffers + (each * worker) + pitch, pitch, 0.0F);
  const float divisor = divisor_of(problem);
  const float scale = problem.reduction.scale(divisor);
  parallel_for(threads, tasks, [&](std::int64_t task, int worker) {
    float* const own = buffers + (each * (tasks < threads ? task : worker));
    for (std::int64_t row = task * grain; row < std::min(problem.rows, (task + 1) * grain); ++row) {
      const float term =
          cross_entropy_row(problem, row, scale, {own, own + pitch, own + (2 * pitch), weights});
      if (terms != nullptr) store(terms + row, term);
    }
  });
  reduce_rows(problem, terms, divisor);
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(mse);
HWY_EXPORT(cross_entropy);

void list_loss_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<MseLoss>("cpu.vector", DeviceKind::cpu,
                                                  [](const MseLoss& op, core::Workspace workspace) {
                                                    core::lower(op, workspace, DLOPS_DISPATCH(mse));
                                                  }));
  kernels.emplace_back(core::make_kernel<CrossEntropy>(
      "cpu.vector", DeviceKind::cpu, [](const CrossEntropy& op, core::Workspace workspace) {
        const numerics::ClassTargets targets =
            core::lower(op, workspace, DLOPS_DISPATCH(cross_entropy));
        if (!workspace.sizing()) check_labels(targets, core::class_index_names<CrossEntropy>);
      }));
}

}  // namespace dlops::cpu
#endif
