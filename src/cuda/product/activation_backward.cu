#include "cuda/any_float.cuh"
#include "cuda/bands.cuh"
#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

namespace {

/// `grad_bias` gets a row of sums for each band.
template <class Problem, bool Smooth>
__global__ void __launch_bounds__(max_threads_in_block)
    band_kernel(Problem problem, int across_bits, unsigned strips) {
  const int across = 1 << across_bits;
  const int down = static_cast<int>(blockDim.x) >> across_bits;
  const int level = thread_index() >> across_bits;
  const std::int64_t band = blockIdx.x / strips;
  const std::int64_t column =
      (std::int64_t{blockIdx.x % strips} * across) + (thread_index() & (across - 1));
  const std::int64_t top = ((band * down) + level) * thread_rows;
  const std::int64_t rows = column < problem.columns ? problem.rows - top : 0;
  await_inputs(raw(problem.grad_y.data + ((top * problem.grad_y.row_stride) + column)));
  admit_next_kernel();

  float values[thread_rows];
  float saved[thread_rows];
#pragma unroll
  for (int i = 0; i < thread_rows; ++i) {
    values[i] =
        i < rows ? problem.grad_y.data[((top + i) * problem.grad_y.row_stride) + column] : 0.0F;
    saved[i] = i < rows && problem.saved.data != nullptr
                   ? problem.saved.data[((top + i) * problem.saved.row_stride) + column]
                   : 1.0F;
  }
#pragma unroll
  for (int i = 0; i < thread_rows; ++i) {
    // With `saved` at 1, ReLU passes everything, and so stands in for no activation.
    values[i] = numerics::activation_gradient(Smooth ? problem.activation : Activation::relu,
                                              saved[i], values[i]);
    if (i < rows && problem.grad_z != nullptr)
      store(problem.grad_z + (((top + i) * problem.columns) + column), Floats<1>{values[i]});
  }
  if (problem.grad_bias.data == nullptr) return;

  const float sum = fold_band<numerics::Add>(values, across, 0.0F);
  if (level == 0 && column < problem.columns)
    problem.grad_bias.put((band * problem.columns) + column, sum + 0.0F);
}

template <class Problem>
void sum_in_bands(const Problem& problem, core::Workspace workspace) {
  const BandPlan plan(problem.rows, problem.columns, problem.columns);
  const std::int64_t bands = plan.bands;
  Problem banded = problem;
  float* const band_sums = bands > 1 ? workspace.take<float>(bands * problem.columns) : nullptr;
  const bool sums_bands = bands > 1 && (workspace.sizing() || problem.grad_bias.data != nullptr);
  if (sums_bands) banded.grad_bias = {band_sums, false};
  if (!workspace.sizing()) {
    stream_of(workspace).launch(problem.activation > Activation::relu ? band_kernel<Problem, true>
                                                                      : band_kernel<Problem, false>,
                                bands * plan.strips, plan.threads, banded, plan.across_bits,
                                static_cast<unsigned>(plan.strips));
  }
  if (sums_bands) {
    sum_in_bands<numerics::ActivationGradient>({.rows = bands,
                                                .columns = problem.columns,
                                                .grad_y = {band_sums, problem.columns, 1},
                                                .grad_bias = problem.grad_bias},
                                               workspace);
  }
}

}  // namespace

void activation_backward(const numerics::MixedActivationGradient& problem,
                         core::Workspace workspace) {
  if (problem.grad_y.data.is_f32() && problem.saved.data.is_f32() && problem.grad_z.is_f32()) {
    sum_in_bands<numerics::ActivationGradient>(problem, workspace);
  } else {
    sum_in_bands(problem, workspace);
  }
}

}  // namespace dlops::cuda
