#include "core/lowering/loss.hpp"
#include "cuda/kernels.hpp"
#include "cuda/lines/rows.cuh"
#include "cuda/lines/softmax_folds.cuh"
#include "cuda/loss/labels.cuh"

namespace dlops::cuda {

namespace {

using numerics::CrossEntropyProblem;

/// Each row's, for rows that are cut into pieces.
struct FoldedRows {
  const float* maxima;
  const float* sums;
};

/// For labels without smoothing, where only the label's class has a share.
template <class Share>
__global__ void __launch_bounds__(max_threads_in_block)
    one_hot_kernel(const __grid_constant__ CrossEntropyProblem problem, RowPlan plan,
                   const float* total_weight, Terms terms, FoldedRows folded) {
  const Share share(plan);
  const bool whole = plan.pieces == 1;
  const bool leads = share.leads && share.row == share.line * plan.pieces;
  const std::int64_t first = share.line * problem.classes;
  const auto logits = problem.logits + first;
  await_inputs();
  admit_next_kernel();
  const std::int64_t label = problem.label(share.line);
  typename Share::Values values;
  const float largest = whole ? share.largest(logits, values) : folded.maxima[share.line];
  const bool counts = problem.counts(label);
  const float own_logit = counts && leads ? load<1>(logits + label).at[0] : 0.0F;
  const float own_share = counts ? problem.share(1.0F, problem.weight(label)) : 0.0F;
  const auto take_odds = [&](int run) {
    if (!Share::holds || !whole) values = share.fetch(logits, run, -numerics::infinity);
    return values =
               Share::Values::each([&](int i) { return numerics::odds(values.at[i], largest); });
  };
  const float sum = whole ? share.sum(take_odds) : folded.sums[share.line];
  if (leads && terms != nullptr) {
    const float surprise = numerics::surprise(own_logit, largest, numerics::log(sum));
    store(terms + share.line, Floats<1>{numerics::class_loss(own_share, surprise) + 0.0F});
  }
  if (problem.grad_logits.data == nullptr) return;

  const float g = problem.reduction.upstream(share.line) * scale_of(problem, total_weight);
  const float shares_over_sum = (own_share + 0.0F) / sum;
  share.for_each_run([&](int run) {
    if (!Share::holds || !whole) take_odds(run);
    const int own = share.offset_of(label, run);
    share.put(problem.grad_logits + first, run, [&](int i) {
      const float of_class = share.offset(i) == own ? own_share : 0.0F;
      return counts ? numerics::logit_gradient(g, values.at[i], shares_over_sum, of_class) : 0.0F;
    });
  });
}

/// Its passes need more values of each class, so it holds fewer classes and reads them each time.
constexpr int soft_slots = 4;

__global__ void __launch_bounds__(max_threads_in_block)
    soft_target_kernel(const __grid_constant__ CrossEntropyProblem problem, RowPlan plan,
                       const float* total_weight, Terms terms) {
  using Values = ThreadValues<soft_slots>;
  const RowShare<soft_slots, false> share(plan);
  const std::int64_t first = share.row * problem.classes;
  await_inputs();
  admit_next_kernel();
  const std::int64_t label = problem.has_labels ? problem.label(share.row) : -1;
  const bool counts = !problem.has_labels || problem.counts(label);
  Values logits;
  const float largest = share.largest(problem.logits + first, logits);
  const auto fetch_logits = [&](int run) {
    logits = share.fetch(problem.logits + first, run, -numerics::infinity);
  };
  const auto odds = [&](int i) { return numerics::odds(logits.at[i], largest); };
  const float sum = share.sum([&](int run) {
    fetch_logits(run);
    return Values::each(odds);
  });
  const float log_sum = numerics::log(sum);
  const auto surprise = [&](int i) { return numerics::surprise(logits.at[i], largest, log_sum); };
  const auto weights_of = [&](int run) {
    return problem.class_weight == nullptr ? Values{{1, 1, 1, 1}}
                                           : share.fetch(problem.class_weight, run);
  };
  const auto shares_of = [&](int run) {
    const int own = share.offset_of(label, run);
    const Values weights = weights_of(run);
    const Values chances =
        problem.has_labels
            ? Values::each([&](int i) { return share.offset(i) == own ? 1.0F : 0.0F; })
            : share.fetch(problem.probabilities + first, run);
    return Values::each([&](int i) {
      return share.has(run, i) ? problem.share(chances.at[i], weights.at[i]) : 0.0F;
    });
  };

  if (terms != nullptr) {
    const float term = share.sum([&](int run) {
      fetch_logits(run);
      const Values shares = shares_of(run);
      return Values::each([&](int i) { return numerics::class_loss(shares.at[i], surprise(i)); });
    });
    if (share.leads) store(terms + share.row, Floats<1>{counts ? term : 0.0F});
  }
  if (!problem.wants_gradient()) return;

  const float g = problem.reduction.upstream(share.row) * scale_of(problem, total_weight);
  const float shares_over_sum = share.sum(shares_of) / sum;
  share.for_each_run([&](int run) {
    fetch_logits(run);
    if (problem.grad_logits.data != nullptr) {
      const Values shares = shares_of(run);
      share.put(problem.grad_logits + first, run, [&](int i) {
        return counts ? numerics::logit_gradient(g, odds(i), shares_over_sum, shares.at[i]) : 0.0F;
      });
    }
    if (problem.grad_target.data != nullptr) {
      const Values weights = weights_of(run);
      share.put(problem.grad_target + first, run,
                [&](int i) { return problem.target_gradient(g, weights.at[i], surprise(i)); });
    }
  });
}

void launch_one_hot(const CrossEntropyProblem& problem, const LabelPasses& passes,
                    core::Workspace& workspace) {
  const CudaStream& stream = stream_of(workspace);
  const numerics::LineShape shape{problem.rows, problem.classes, 1};
  const bool in_quads = problem.classes % 4 == 0 && starts_a_quad(problem.logits) &&
                        starts_a_quad(problem.grad_logits.data);
  const RowPlan plan = are_better_cut(shape, stream.gpu)
                           ? RowPlan::for_one_pass(shape, in_quads, stream.gpu)
                           : RowPlan::for_passes(shape, in_quads, stream.gpu);
  const numerics::InputLines logits{problem.logits, numerics::evenly(problem.classes),
                                    numerics::evenly(1)};
  const float* const maxima = fold_ahead(shape, plan, logits, LargestFold{}, workspace);
  const float* const sums = fold_ahead(shape, plan, logits, ExponentialFold{maxima}, workspace);
  if (workspace.sizing()) return;
  with_share(plan, [&]<class Share>(std::type_identity<Share>) {
    stream.launch(one_hot_kernel<Share>, plan.blocks, plan.threads, problem, plan,
                  passes.total_weight, passes.terms, {maxima, sums});
  });
}

void cross_entropy(const CrossEntropyProblem& problem, core::Workspace workspace) {
  const LabelPasses passes(problem, core::class_index_names<CrossEntropy>, problem.wants_gradient(),
                           workspace);
  if (!workspace.sizing()) passes.before_rows();
  if (problem.rows > 0 && problem.is_one_hot()) {
    launch_one_hot(problem, passes, workspace);
  } else if (problem.rows > 0 && !workspace.sizing()) {
    const RowPlan plan({problem.rows, problem.classes, 1}, soft_slots);
    stream_of(workspace).launch(soft_target_kernel, plan.blocks, plan.threads, problem, plan,
                                passes.total_weight, passes.terms);
  }
  if (!workspace.sizing()) passes.after_rows();
}

}  // namespace

void list_cross_entropy_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<CrossEntropy>(
      "cuda.tree", DeviceKind::cuda, [](const CrossEntropy& op, core::Workspace workspace) {
        core::lower(op, workspace, cross_entropy);
      }));
}

}  // namespace dlops::cuda
