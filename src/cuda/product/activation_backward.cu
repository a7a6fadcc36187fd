#include <bit>

#include "cuda/any_float.cuh"
#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

namespace {

using numerics::ceil_div;

constexpr int thread_rows = 8;
constexpr int max_threads_in_block = 1024;

/// A block takes a band of rows of a few columns. A thread folds eight rows of one column, and the
/// threads above one another are folded in shared memory. A band is a power of two high, so its
/// sum is a subtree; `grad_bias` gets a row of sums for each band.
template <class Problem, bool Smooth>
__global__ void __launch_bounds__(max_threads_in_block)
    band_kernel(Problem problem, int across_bits, unsigned strips) {
  __shared__ float sums[max_threads_in_block];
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

  float sum = ((values[0] + values[1]) + (values[2] + values[3])) +
              ((values[4] + values[5]) + (values[6] + values[7]));
  for (int distance = across; distance < warp_threads; distance *= 2)
    sum += __shfl_xor_sync(whole_warp, sum, distance);
  // What is left, at most 32 sums a column, goes eight at a time.
  for (int distance = max(across, warp_threads); distance < blockDim.x; distance *= 8) {
    __syncthreads();
    sums[thread_index()] = sum;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      values[i] = thread_index() + (i * distance) < blockDim.x
                      ? sums[thread_index() + (i * distance)]
                      : 0.0F;
    }
    sum = ((values[0] + values[1]) + (values[2] + values[3])) +
          ((values[4] + values[5]) + (values[6] + values[7]));
  }
  if (level == 0 && column < problem.columns)
    problem.grad_bias.put((band * problem.columns) + column, sum + 0.0F);
}

int power_of_two_for(std::int64_t count, std::int64_t most) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(count, 1, most)));
}

template <class Problem>
void sum_in_bands(const Problem& problem, core::Workspace workspace) {
  // A small problem goes in one launch if it can, in strips only a sector wide.
  const std::int64_t levels = ceil_div(problem.rows, thread_rows);
  const bool small = problem.rows * problem.columns <= (1 << 16);
  const int narrowest = power_of_two_for(problem.columns, small ? 8 : warp_threads);
  const int down = power_of_two_for(levels, (small ? max_threads_in_block : 256) / narrowest);
  const int threads = std::max(256, down * narrowest);
  const int across = threads / down;
  const std::int64_t bands = std::max<std::int64_t>(1, ceil_div(levels, down));
  const std::int64_t strips = ceil_div(problem.columns, across);

  Problem banded = problem;
  float* const band_sums = bands > 1 ? workspace.take<float>(bands * problem.columns) : nullptr;
  const bool sums_bands = bands > 1 && (workspace.sizing() || problem.grad_bias.data != nullptr);
  if (sums_bands) banded.grad_bias = {band_sums, false};
  if (!workspace.sizing()) {
    stream_of(workspace).launch(problem.activation > Activation::relu ? band_kernel<Problem, true>
                                                                      : band_kernel<Problem, false>,
                                bands * strips, threads, banded, std::countr_zero<unsigned>(across),
                                static_cast<unsigned>(strips));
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
