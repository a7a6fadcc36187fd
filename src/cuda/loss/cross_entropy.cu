#include <bit>

#include "core/lowering/loss.hpp"
#include "cuda/kernels.hpp"
#include "cuda/tree_sum.cuh"

namespace dlops::cuda {

namespace {

using numerics::CrossEntropyProblem;

/// Sums the labels' weights, and records the first bad label unless an error is already pending.
/// `first_bad` holds the complement of the lowest bad position so far, so that 0 means none.
__global__ void __launch_bounds__(GridSum::threads)
    labels_kernel(CrossEntropyProblem problem, GridSum sum, float* total_weight,
                  unsigned long long* first_bad, ErrorRecord error, const core::IndexNames* names) {
  await_inputs();
  admit_next_kernel();
  float total = 0;
  const auto weight = [&](std::int64_t row) {
    const std::int64_t label = problem.label(row);
    if (problem.is_bad(label)) atomicMax(first_bad, ~static_cast<std::uint64_t>(row));
    return problem.label_weight(label);
  };
  if (!sum.run(weight, total) || threadIdx.x != 0) return;
  *total_weight = total;
  const std::uint64_t complement = __ldcg(first_bad);
  if (complement == 0) return;
  *first_bad = 0;
  const auto position = static_cast<std::int64_t>(~complement);
  raise(error, {.bad_index = {names, position, problem.label(position), problem.classes}});
}

struct LargerLogit {
  __device__ float operator()(float so_far, float logit) const {
    return numerics::larger_logit(so_far, logit);
  }
};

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
  const float g =
      reduction.upstream(row) *
      reduction.scale(problem.divides_by_weights ? *total_weight : reduction.given_divisor());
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

__global__ void __launch_bounds__(GridSum::threads)
    total_kernel(CrossEntropyProblem problem, GridSum sum, const float* total_weight,
                 const float* terms) {
  await_inputs();
  admit_next_kernel();
  float total = 0;
  if (!sum.run([&](std::int64_t row) { return terms[row]; }, total) || threadIdx.x != 0) return;
  *problem.reduction.loss =
      total / (problem.divides_by_weights ? *total_weight : problem.reduction.given_divisor());
}

void cross_entropy(const CrossEntropyProblem& problem, core::Workspace workspace) {
  const numerics::LossReduction& reduction = problem.reduction;
  const GridSum sum = plan_grid_sum(problem.rows, workspace);
  auto* const total_weight = workspace.take<float>(1);
  auto* const terms = reduction.reduces ? workspace.take<float>(problem.rows) : reduction.loss;
  if (workspace.sizing()) return;

  CudaStream& stream = stream_of(workspace);
  if (problem.has_labels) {
    auto* const first_bad = reinterpret_cast<unsigned long long*>(stream.counters() + 2);
    stream.launch(labels_kernel, sum.blocks, GridSum::threads, problem, sum, total_weight,
                  first_bad, stream.error_record(), &core::class_index_names);
  }
  if (problem.rows > 0) {
    constexpr int most_for_a_warp = 1024;
    const auto team_for = [&](int terms_each, std::uint64_t largest) {
      return static_cast<int>(std::min(
          largest, std::bit_ceil<std::uint64_t>(numerics::ceil_div(problem.classes, terms_each))));
    };
    if (problem.classes > most_for_a_warp) {
      const int team = team_for(16, 1024);
      stream.launch(rows_kernel<true>, problem.rows, team, problem, team, total_weight, terms);
    } else {
      const int team = team_for(thread_terms, warp_threads);
      stream.launch(rows_kernel<false>, numerics::ceil_div(problem.rows * team, 256), 256, problem,
                    team, total_weight, terms);
    }
  }
  if (reduction.reduces && reduction.loss != nullptr) {
    stream.launch(total_kernel, sum.blocks, GridSum::threads, problem, sum, total_weight, terms);
  }
}

}  // namespace

void list_cross_entropy_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<CrossEntropy>(
      "cuda.tree", DeviceKind::cuda, [](const CrossEntropy& op, core::Workspace workspace) {
        core::lower(op, workspace, cross_entropy);
      }));
}

}  // namespace dlops::cuda
