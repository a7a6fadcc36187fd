#include "cuda/loss/labels.cuh"

namespace dlops::cuda {

namespace {

/// Sums the labels' weights, and records the first bad label unless an error is already pending.
/// `first_bad` holds the complement of the lowest bad position so far, so that 0 means none.
__global__ void __launch_bounds__(GridSum::threads)
    labels_kernel(numerics::ClassTargets targets, GridSum sum, float* total_weight,
                  unsigned long long* first_bad, ErrorRecord error, const core::IndexNames* names) {
  await_inputs();
  admit_next_kernel();
  float total = 0;
  const auto weight = [&](std::int64_t row) {
    const std::int64_t label = targets.label(row);
    if (targets.is_bad(label)) atomicMax(first_bad, ~static_cast<std::uint64_t>(row));
    return targets.label_weight(label);
  };
  if (!sum.run(weight, total) || threadIdx.x != 0) return;
  *total_weight = total;
  const std::uint64_t complement = __ldcg(first_bad);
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
  *reduction.loss = total / (total_weight != nullptr ? *total_weight : reduction.given_divisor());
}

}  // namespace

void reduce_terms(const numerics::LossReduction& reduction, const GridSum& sum, const float* terms,
                  const float* total_weight, const CudaStream& stream) {
  if (reduction.reduces && reduction.loss != nullptr)
    stream.launch(total_kernel, sum.blocks, GridSum::threads, reduction, sum, terms, total_weight);
}

LabelPasses::LabelPasses(const numerics::ClassTargets& of, core::Workspace& workspace)
    : targets(of),
      sum(plan_grid_sum(of.rows, workspace)),
      total_weight(workspace.take<float>(1)),
      terms(of.reduction.reduces ? workspace.take<float>(of.rows) : of.reduction.loss) {}

void LabelPasses::before_rows(const core::IndexNames& names, CudaStream& stream) const {
  if (!targets.has_labels) return;
  auto* const first_bad = reinterpret_cast<unsigned long long*>(stream.counters() + 2);
  stream.launch(labels_kernel, sum.blocks, GridSum::threads, targets, sum, total_weight, first_bad,
                stream.error_record(), &names);
}

void LabelPasses::after_rows(const CudaStream& stream) const {
  reduce_terms(targets.reduction, sum, terms, targets.divides_by_weights ? total_weight : nullptr,
               stream);
}

}  // namespace dlops::cuda
