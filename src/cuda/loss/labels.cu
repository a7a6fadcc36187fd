#include "cuda/loss/labels.cuh"

namespace dlops::cuda {

namespace {

/// A label's weight and its row's term in one word, so that one tree sums both.
using Pair = unsigned long long;

struct AddPairs {
  __device__ __forceinline__ Pair operator()(Pair first, Pair second) const {
    const auto a = __builtin_bit_cast(float2, first);
    const auto b = __builtin_bit_cast(float2, second);
    return __builtin_bit_cast(Pair, float2{a.x + b.x, a.y + b.y});
  }
};

struct StoredTerms {
  __device__ float operator()(const numerics::ClassTargets& /*targets*/, std::int64_t row) const {
    return wanted ? terms[row] : 0.0F;
  }

  const float* terms;
  bool wanted;
};

struct PickedTerms {
  static constexpr bool wanted = true;

  __device__ float operator()(const numerics::ClassTargets& targets, std::int64_t row) const {
    return targets.picked_term(log_probabilities, row);
  }

  numerics::InputLines log_probabilities;
};

/// Also records the first bad label unless an error is already pending. `first_bad` holds the
/// complement of the lowest bad position so far, so that 0 means none.
template <class Term>
__global__ void __launch_bounds__(GridSum::threads)
    labels_kernel(const __grid_constant__ numerics::ClassTargets targets,
                  const __grid_constant__ Term term, GridSum sum, float* total_weight,
                  unsigned long long* first_bad, ErrorRecord error, const core::IndexNames* names) {
  await_inputs();
  admit_next_kernel();
  Pair both = 0;
  bool saw_bad = false;
  const auto weight_and_term = [&](std::int64_t row) {
    const std::int64_t label = targets.label(row);
    if (targets.is_bad(label)) {
      atomicMax(first_bad, ~static_cast<std::uint64_t>(row));
      saw_bad = true;
    }
    return __builtin_bit_cast(Pair, float2{targets.label_weight(label), term(targets, row)});
  };
  if (sum.count <= GridSum::threads) {
    // A row for each thread, since a term waits for its label, and several would do so in turn.
    both = thread_index() < sum.count ? weight_and_term(thread_index()) : 0;
    both = fold_warps<AddPairs>(fold_lanes<AddPairs>(both, warp_threads));
  } else if (!sum.run<AddPairs>(weight_and_term, both)) {
    return;
  }
  // A single block need not wait for `first_bad` to learn that all is well.
  const bool may_be_bad = __syncthreads_or(saw_bad ? 1 : 0) != 0 || gridDim.x > 1;
  if (threadIdx.x != 0) return;
  const auto totals = __builtin_bit_cast(float2, both);
  *total_weight = totals.x;
  if (term.wanted) {
    const float divisor = targets.divides_by_weights ? totals.x : targets.reduction.given_divisor();
    store(targets.reduction.loss, Floats<1>{totals.y / divisor});
  }
  const std::uint64_t complement = may_be_bad ? __ldcg(first_bad) : 0;
  if (complement == 0) return;
  *first_bad = 0;
  const auto position = static_cast<std::int64_t>(~complement);
  raise(error, {.bad_index = {names, position, targets.label(position), targets.classes}});
}

__global__ void __launch_bounds__(GridSum::threads)
    total_kernel(numerics::LossReduction reduction, GridSum sum, const float* terms,
                 const float* total_weight) {
  await_inputs();
  admit_next_kernel();
  float total = 0;
  if (!sum.run([&](std::int64_t row) { return terms[row]; }, total) || threadIdx.x != 0) return;
  const float divisor = total_weight != nullptr ? *total_weight : reduction.given_divisor();
  store(reduction.loss, Floats<1>{total / divisor});
}

}  // namespace

void reduce_terms(const numerics::LossReduction& reduction, const GridSum& sum, const float* terms,
                  const float* total_weight, const CudaStream& stream) {
  if (reduction.wants_total())
    stream.launch(total_kernel, sum.blocks, GridSum::threads, reduction, sum, terms, total_weight);
}

LabelPasses::LabelPasses(const numerics::ClassTargets& targets, const core::IndexNames& names,
                         bool wants_gradient, core::Workspace& workspace)
    : total_weight(workspace.take<float>(1)),
      terms(core::terms_of(targets, workspace)),
      targets_(targets),
      names_(names),
      stream_(stream_of(workspace)),
      sum_(plan_grid_sum<Pair>(targets.rows, workspace)),
      labels_first_(targets.divides_by_weights && wants_gradient) {}

template <class Term>
void LabelPasses::check_labels(const Term& term) const {
  auto* const first_bad = reinterpret_cast<unsigned long long*>(stream_.counters() + 2);
  stream_.launch(labels_kernel<Term>, sum_.blocks, GridSum::threads, targets_, term, sum_,
                 total_weight, first_bad, stream_.error_record(), &names_);
}

void LabelPasses::before_rows() const {
  if (labels_first_) check_labels(StoredTerms{nullptr, false});
}

void LabelPasses::after_rows() const {
  if (targets_.has_labels && !labels_first_) {
    check_labels(StoredTerms{terms.as(), targets_.reduction.wants_total()});
  } else {
    reduce_terms(targets_.reduction, sum_, terms.as(), labels_first_ ? total_weight : nullptr,
                 stream_);
  }
}

void LabelPasses::pick_and_reduce(const numerics::InputLines& log_probabilities) const {
  check_labels(PickedTerms{log_probabilities});
}

}  // namespace dlops::cuda
