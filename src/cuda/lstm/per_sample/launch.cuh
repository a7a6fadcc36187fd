#pragma once

// For small layers. A block, or for more than one band a cluster of blocks, holds all of a
// direction's recurrent weights, one chain in each thread. It takes one sample at a time through
// its steps, with one exchange each. Neighbouring lanes have a unit: four for each band.

#include <bit>

#include "cuda/any_float.cuh"
#include "cuda/lstm/cursor.cuh"
#include "cuda/lstm/each_element.cuh"
#include "cuda/lstm/held_weights.cuh"
#include "cuda/lstm/per_sample/exchange.cuh"

namespace dlops::cuda::lstm::per_sample {

/// A multiprocessor has the registers for this many.
inline constexpr int resident_threads = 512;

template <int Bands>
inline constexpr int most_threads = Bands == 1 ? gate_count * band_units : resident_threads;

#if __CUDA_ARCH__ >= 900
inline constexpr bool compiles_clusters = true;
#else
inline constexpr bool compiles_clusters = false;
#endif

template <class Recurrence>
struct Launch {
  Recurrence problem;
  numerics::StepWeights weights[2];
  int block_bits;  ///< a sample has 2^this blocks
};

/// What a thread of this block works on. The grid is samples' blocks by directions.
template <int Bands>
struct Seat {
  __device__ Seat(int thread, std::int64_t hidden, int bits)
      : block_bits(Bands == 1 ? 0 : bits),
        lane(thread % unit_lanes<Bands>),
        gate(thread % gate_count),
        unit((static_cast<int>((blockIdx.x & (blocks() - 1)) * blockDim.x) + thread) /
             unit_lanes<Bands>),
        exists(unit < hidden),
        read_unit(min(unit, static_cast<int>(hidden) - 1)),
        column((gate * static_cast<int>(hidden)) + read_unit) {}

  [[nodiscard]] __device__ int blocks() const { return 1 << block_bits; }
  [[nodiscard]] __device__ std::int64_t first_sample() const { return blockIdx.x >> block_bits; }
  [[nodiscard]] __device__ std::int64_t sample_stride() const { return gridDim.x >> block_bits; }

  /// The whole tree over the sums of those of the unit's lanes that lie `Apart`.
  template <int Apart>
  static __device__ __forceinline__ float total_of(float sum) {
#pragma unroll
    for (int bit = Apart; bit < unit_lanes<Bands>; bit *= 2)
      sum += __shfl_xor_sync(whole_warp, sum, bit);
    return sum + 0.0F;
  }

  [[nodiscard]] __device__ bool keeps_gate() const { return exists && lane < gate_count; }
  [[nodiscard]] __device__ bool leads() const { return exists && lane == 0; }

  int block_bits;
  int lane, gate, unit;
  bool exists;
  int read_unit;  ///< the last one for a unit that does not exist
  int column;     ///< of its gate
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

template <class Pass>
__global__ void __launch_bounds__(most_threads<Pass::bands>,
                                  resident_threads / most_threads<Pass::bands>)
    per_sample_kernel(
        [[maybe_unused]] const __grid_constant__ Launch<typename Pass::Problem> launch) {
  if constexpr (Pass::bands == 1 || compiles_clusters) Pass::run(launch);
}

/// As many for each sample as can have a multiprocessor to themselves. Clusters leave some unused.
inline int blocks_for(std::int64_t hidden, std::int64_t samples, const Gpu& gpu) {
  if (padded_bands(hidden) == 1) return 1;
  int blocks = cluster_blocks;
  while (8 * samples * blocks > 7 * gpu.multiprocessors && blocks > 2 &&
         warp_threads * warps_for(hidden) <= blocks / 2 * resident_threads)
    blocks /= 2;
  return blocks;
}

template <class Pass>
bool try_launch(const typename Pass::Problem& problem, const core::Workspace& workspace) {
  if (workspace.sizing()) return Pass::bands == 1;
  const CudaStream& stream = stream_of(workspace);
  const int blocks =
      blocks_for(problem.hidden, problem.batch.samples * problem.direction_count, stream.gpu);
  const int threads = warp_threads * warps_for(problem.hidden) / blocks;
  Launch<typename Pass::Problem> launch{
      problem, {problem.weights(0, 0), problem.weights(0, 1)}, std::countr_zero<unsigned>(blocks)};
  const std::int64_t all_blocks = numerics::round_up(
      stream.resident_blocks(problem.batch.samples * blocks, resident_threads / threads), blocks);
  void* arguments[] = {&launch};
  const auto* const kernel = reinterpret_cast<const void*>(per_sample_kernel<Pass>);
  const dim3 grid(all_blocks, problem.direction_count);
  constexpr int few_steps = 16;
  if (blocks > 1 || problem.batch.steps > few_steps)
    return stream.launch_clusters(kernel, grid, blocks, threads, arguments);
  stream.launch(kernel, grid, threads, 0, arguments);
  return true;
}

/// False if the stream has too few multiprocessors for a cluster. Only the launch shows that, so
/// for a cluster it is false while sizing too.
template <template <int...> class Pass, class Problem>
bool try_walk(const Problem& problem, const core::Workspace& workspace) {
  const int bands = padded_bands(problem.hidden);
  if (bands == 1) return try_launch<Pass<1>>(problem, workspace);
  return (bands == 2 ? try_launch<Pass<2>> : try_launch<Pass<4>>)(problem, workspace);
}

}  // namespace dlops::cuda::lstm::per_sample
