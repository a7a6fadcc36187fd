
#include "core/lowering/loss.hpp"
#include "cpu/kernels.hpp"
#include "cpu/largest_logit-inl.hpp"
#include "cpu/loss/labels.hpp"
#include "cpu/parallel.hpp"
#include "cpu/specialise.hpp"
#include "cpu/target.hpp"
#include "cpu/tree_sum.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

using numerics::CrossEntropyProblem;
using numerics::MseProblem;

void mse(const MseProblem& given, core::Workspace workspace) {
  const MseProblem problem = given;  // a copy, which the stores cannot alias
  const numerics::LossReduction& reduction = problem.reduction;
  const std::int64_t tasks = numerics::ceil_div(problem.size, task_elements);
  auto* const partials = workspace.take<float>(tasks);
  if (workspace.sizing()) return;
  const float divisor = reduction.given_divisor();
  const float scale = reduction.scale(divisor);

  parallel_ranges(
      workspace.stream().threads, problem.size, task_elements,
      [&](std::int64_t begin, std::int64_t end) {
        if (!reduction.reduces) {
          put_all({reduction.loss}, begin, end - begin,
                  [&](std::int64_t i) { return problem.term(begin + i); });
        } else if (reduction.loss != nullptr) {
          partials[begin / task_elements] =
              tree_sum<float>(begin, end, [&](std::int64_t i) { return problem.term(i); });
        }
        with_flag(!reduction.reduces && reduction.grad_loss != nullptr, [&](auto upstream_varies) {
          const float shared_g = reduction.upstream(0) * scale;
          const auto gradient = [&](std::int64_t i) {
            return problem.gradient(
                begin + i, upstream_varies ? reduction.grad_loss[begin + i] * scale : shared_g);
          };
          put_all(problem.grad_input, begin, end - begin, gradient);
          put_all(problem.grad_target, begin, end - begin,
                  [&](std::int64_t i) { return -gradient(i); });
        });
      });
  if (reduction.reduces && reduction.loss != nullptr)
    *reduction.loss = tree_sum_of(partials, tasks) / divisor;
}

/// One worker's arrays, of a float for each class.
struct RowBuffers {
  float* exponentials;
  float* shares;
  const float* weights;
};

/// Writes a row's gradients, and returns its term of the loss.
float cross_entropy_row(const CrossEntropyProblem& given, std::int64_t row, float scale,
                        RowBuffers buffers) {
  const CrossEntropyProblem problem = given;
  const auto [exponentials, shares, weights] = buffers;
  const std::int64_t classes = problem.classes;
  const std::int64_t first = row * classes;
  const std::int64_t label = problem.has_labels ? problem.label(row) : -1;
  if (problem.has_labels && !problem.counts(label)) {
    put_all(problem.grad_logits, first, classes, [](std::int64_t) { return 0.0F; });
    return 0;
  }

  const float* const logits = problem.logits + first;
  const float largest = largest_logit(logits, classes);
  const auto sum = tree_sum<float>(0, classes, [&, to = exponentials](std::int64_t c) {
    return to[c] = numerics::exp(logits[c] - largest);
  });
  const float log_sum = numerics::log(sum);
  const auto surprise = [=](std::int64_t c) {
    return numerics::surprise(logits[c], largest, log_sum);
  };

  if (problem.has_labels) {
    put_all({shares}, 0, classes,
            [&](std::int64_t c) { return problem.share(0.0F, buffers.weights[c]); });
    shares[label] = problem.share(1.0F, weights[label]);
  } else {
    put_all({shares}, 0, classes, [&](std::int64_t c) {
      return problem.share(problem.probabilities[first + c], buffers.weights[c]);
    });
  }
  const auto share = [&](std::int64_t c) { return buffers.shares[c]; };
  const auto loss = [&](std::int64_t c) { return numerics::class_loss(share(c), surprise(c)); };

  const float g = problem.reduction.upstream(row) * scale;
  const float shares_over_sum =
      (problem.is_one_hot() ? share(label) + 0.0F : tree_sum<float>(0, classes, share)) / sum;
  put_all(problem.grad_logits, first, classes, [&](std::int64_t c) {
    return numerics::logit_gradient(g, buffers.exponentials[c], shares_over_sum, share(c));
  });
  put_all(problem.grad_target, first, classes, [&](std::int64_t c) {
    return problem.target_gradient(g, buffers.weights[c], surprise(c));
  });
  return problem.is_one_hot() ? loss(label) + 0.0F : tree_sum<float>(0, classes, loss);
}

void cross_entropy(const CrossEntropyProblem& problem, core::Workspace workspace) {
  const numerics::LossReduction& reduction = problem.reduction;
  const std::int64_t grain = grain_for(4 * (problem.classes + 16));
  const std::int64_t tasks = numerics::ceil_div(problem.rows, grain);
  const int threads = tasks > 1 ? workspace.stream().threads : 1;
  const std::int64_t pitch = numerics::round_up(problem.classes, 16);
  auto* const weights = workspace.take<float>(pitch);
  auto* const buffers = workspace.take<float>(2 * pitch * std::min<std::int64_t>(threads, tasks));
  auto* const terms = reduction.reduces ? workspace.take<float>(problem.rows) : reduction.loss;
  if (workspace.sizing()) return;

  for (std::int64_t c = 0; c < problem.classes; ++c) weights[c] = problem.weight(c);
  const float divisor = divisor_of(problem);
  const float scale = reduction.scale(divisor);
  parallel_for(threads, tasks, [&](std::int64_t task, int worker) {
    float* const own = buffers + (2 * pitch * (tasks < threads ? task : worker));
    for (std::int64_t row = task * grain; row < std::min(problem.rows, (task + 1) * grain); ++row) {
      const float term = cross_entropy_row(problem, row, scale, {own, own + pitch, weights});
      if (terms != nullptr) terms[row] = term;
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
