#include <bit>

#include "core/lowering/loss.hpp"
#include "cuda/kernels.hpp"
#include "cuda/loss/labels.cuh"
#include "cuda/tree_sum.cuh"

namespace dlops::cuda {

namespace {

using numerics::CrossEntropyProblem;
using numerics::LargerLogit;

/// A team of threads takes a row: `team` lanes of a warp, or the whole block. It reads the logits
/// three times, the later two from the cache, and stores nothing in between.
template <bool WholeBlock>
__global__ void __launch_bounds__(WholeBlock ? 1024 : 256)
    rows_kernel(CrossEntropyProblem problem, int team, const float* total_weight, float* terms) {
  await_inputs();
  admit_next_kernel();
  const int member = thread_index() & (team - 1);
  const std::int64_t wanted_row =
      WholeBlock ? blockIdx.x : grid_thread_index() >> (__ffs(team) - 1);
  // Teams past the end repeat the last row without storing, so that every shuffle has all lanes.
  const bool stores = wanted_row < problem.rows;
  const std::int64_t row = stores ? wanted_row : problem.rows - 1;
  const std::int64_t classes = problem.classes;
  const std::int64_t first = row * classes;
  const float* const logits = problem.logits + first;
  const std::int64_t label = problem.has_labels ? problem.label(row) : -1;
  const bool counts = !problem.has_labels || problem.counts(label);
  const auto team_sum = [&](const auto& term) {
    if constexpr (WholeBlock) {
      return block_tree_sum<float>(0, classes, term);
    } else {
      return warp_tree_sum<float>(0, classes, team, term);
    }
  };

  float largest = -numerics::infinity;
#pragma unroll 4
  for (std::int64_t c = member; c < classes; c += team)
    largest = numerics::larger_logit(largest, logits[c]);
  largest = fold_lanes<LargerLogit>(largest, team);
  if constexpr (WholeBlock) largest = fold_warps<LargerLogit>(largest, -numerics::infinity);
  largest += 0.0F;

  const auto exponential = [&](std::int64_t c) { return numerics::exp(logits[c] - largest); };
  const float sum = team_sum(exponential);
  const float log_sum = numerics::log(sum);
  const auto surprise = [&](std::int64_t c) {
    return numerics::surprise(logits[c], largest, log_sum);
  };
  const auto share = [&](std::int64_t c) {
    const float one_hot = c == label ? 1.0F : 0.0F;
    return problem.share(problem.has_labels ? one_hot : problem.probabilities[first + c],
                         problem.weight(c));
  };
  const auto loss = [&](std::int64_t c) { return numerics::class_loss(share(c), surprise(c)); };

  float shares = 0;
  float term = 0;
  if (!problem.is_one_hot()) {
    shares = team_sum(share);
    term = team_sum(loss);
  } else if (counts) {
    shares = share(label) + 0.0F;
    term = loss(label) + 0.0F;
  }
  if (!stores) return;
  if (terms != nullptr && member == 0) terms[row] = counts ? term : 0.0F;

  const numerics::LossReduction& reduction = problem.reduction;
  const float g = reduction.upstream(row) * reduction.scale(divisor_of(problem, total_weight));
  const float shares_over_sum = shares / sum;
  if (problem.grad_logits.data != nullptr) {
    // All of a batch's loads come before its stores, which the compiler cannot know to be apart.
    constexpr int batch = 4;
    for (std::int64_t start = member; start < classes; start += batch * team) {
      float gradients[batch] = {};
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const std::int64_t c = start + (i * team) < classes ? start + (i * team) : start;
        gradients[i] = numerics::logit_gradient(g, exponential(c), shares_over_sum, share(c));
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (start + (i * team) < classes)
          problem.grad_logits.put(first + start + (i * team), counts ? gradients[i] : 0.0F);
      }
    }
  }
  if (problem.grad_target.data != nullptr) {
    for (std::int64_t c = member; c < classes; c += team) {
      problem.grad_target.put(first + c,
                              problem.target_gradient(g, problem.weight(c), surprise(c)));
    }
  }
}

void cross_entropy(const CrossEntropyProblem& problem, core::Workspace workspace) {
  const LabelPasses passes(problem, workspace);
  if (workspace.sizing()) return;

  CudaStream& stream = stream_of(workspace);
  passes.before_rows(core::class_index_names<CrossEntropy>, stream);
  if (problem.rows > 0) {
    constexpr int most_for_a_warp = 1024;
    const auto team_for = [&](int terms_each, std::uint64_t largest) {
      return static_cast<int>(std::min(
          largest, std::bit_ceil<std::uint64_t>(numerics::ceil_div(problem.classes, terms_each))));
    };
    if (problem.classes > most_for_a_warp) {
      const int team = team_for(16, 1024);
      stream.launch(rows_kernel<true>, problem.rows, team, problem, team, passes.total_weight,
                    passes.terms);
    } else {
      const int team = team_for(thread_terms, warp_threads);
      stream.launch(rows_kernel<false>, numerics::ceil_div(problem.rows * team, 256), 256, problem,
                    team, passes.total_weight, passes.terms);
    }
  }
  passes.after_rows(stream);
}

}  // namespace

void list_cross_entropy_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<CrossEntropy>(
      "cuda.tree", DeviceKind::cuda, [](const CrossEntropy& op, core::Workspace workspace) {
        core::lower(op, workspace, cross_entropy);
      }));
}

}  // namespace dlops::cuda
