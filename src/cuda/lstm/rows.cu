#include <cub/block/block_scan.cuh>

#include "cuda/lstm/each_element.cuh"
#include "cuda/lstm/lstm.hpp"

namespace dlops::cuda {

namespace {

constexpr int check_threads = 256;

/// One block. It records the first bad length unless an error is pending.
__global__ void __launch_bounds__(check_threads)
    check_lengths_kernel(numerics::LengthCheck check, ErrorRecord error) {
  using Scan = cub::BlockScan<std::int64_t, check_threads>;
  __shared__ Scan::TempStorage scan_memory;
  __shared__ unsigned first_bad;
  constexpr unsigned none = ~0U;
  if (threadIdx.x == 0) first_bad = none;
  await_inputs();
  admit_next_kernel();
  __syncthreads();
  std::int64_t earlier_rounds = 0;
  for (unsigned first = 0; first < check.samples; first += check_threads) {
    const unsigned sample = first + threadIdx.x;
    const std::int64_t length = sample < check.samples ? check.lengths[sample] : 0;
    std::int64_t in_round = 0;
    std::int64_t whole_round = 0;
    if (check.starts != nullptr)
      Scan(scan_memory).ExclusiveSum(check.is_bad(length) ? 0 : length, in_round, whole_round);
    if (sample < check.samples && !check.admit(sample, length, earlier_rounds + in_round))
      atomicMin(&first_bad, sample);
    earlier_rounds += whole_round;
    __syncthreads();
  }
  if (threadIdx.x == 0 && first_bad != none) raise(error, {.bad_index = check.finding(first_bad)});
}

constexpr int thread_elements = 4;

/// A thread's elements lie `spread` apart.
struct MoveElements {
  numerics::RowMove move;
  std::int64_t spread;

  __device__ void operator()(std::int64_t row, std::int64_t first) const {
    const std::int64_t step = row / move.batch.samples;
    const std::int64_t sample = row % move.batch.samples;
    const auto [from, stride] = move.source(step, sample);
    const numerics::GradientSink to{move.target(step, sample), move.accumulate};
    if (to.data == nullptr) return;
    float values[thread_elements] = {};
#pragma unroll
    for (int i = 0; i < thread_elements; ++i) {
      const std::int64_t column = first + (i * spread);
      if (from != nullptr && column < move.columns) values[i] = from[column * stride];
    }
#pragma unroll
    for (int i = 0; i < thread_elements; ++i) {
      const std::int64_t column = first + (i * spread);
      if (column < move.columns) to.put(column * move.to.column_stride, values[i]);
    }
  }
};

}  // namespace

void check_lengths(const numerics::LengthCheck& check, detail::StreamState& state) {
  CudaStream& stream = stream_of(state);
  stream.launch(check_lengths_kernel, 1, check_threads, check, stream.error_record());
}

void move_rows(const numerics::RowMove& move, detail::StreamState& state) {
  const std::int64_t spread = numerics::ceil_div(move.columns, thread_elements);
  for_each_element(stream_of(state), move.batch.rows(), spread, MoveElements{move, spread});
}

}  // namespace dlops::cuda
