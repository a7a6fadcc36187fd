#pragma once

// For a hidden state of one band at most. A block holds all of a direction's recurrent weights, one
// chain in each thread, and takes one sample at a time through its steps, with one barrier each.
// Four neighbouring lanes have a unit, and each stores one of its gates.

#include "cuda/any_float.cuh"
#include "cuda/lstm/lstm.hpp"
#include "cuda/lstm/weight_cut.hpp"
#include "cuda/runtime/stream.hpp"

namespace dlops::cuda::lstm::one_block {

inline constexpr int most_threads = gate_count * band_units;

template <class Recurrence>
struct Launch {
  Recurrence problem;
  numerics::StepWeights weights[2];
};

template <int Terms>
__device__ __forceinline__ float run_chain(const float (&weights)[Terms], const float* terms) {
  float sum = 0;
#pragma unroll
  for (int first = 0; first < Terms; first += 4) {
    const Floats<4> four = load<4>(terms + first);
#pragma unroll
    for (int i = 0; i < 4; ++i) sum = numerics::fma(four.at[i], weights[first + i], sum);
  }
  return sum;
}

__device__ __forceinline__ float own_or_zero(const float* row, int unit) {
  return row == nullptr ? 0.0F : row[unit];
}

template <class Recurrence>
void launch(void (*kernel)(Launch<Recurrence>), const Recurrence& problem,
            const core::Workspace& workspace) {
  if (workspace.sizing()) return;
  const CudaStream& stream = stream_of(workspace);
  Launch<Recurrence> all{problem, {problem.weights(0, 0), problem.weights(0, 1)}};
  const int threads = warp_threads * warps_for(problem.hidden);
  const std::int64_t blocks =
      stream.resident_blocks(problem.batch.samples, 2 * most_threads / threads);
  void* arguments[] = {&all};
  stream.launch(reinterpret_cast<const void*>(kernel),
                {static_cast<unsigned>(blocks), static_cast<unsigned>(problem.direction_count)},
                threads, 0, arguments);
}

}  // namespace dlops::cuda::lstm::one_block
