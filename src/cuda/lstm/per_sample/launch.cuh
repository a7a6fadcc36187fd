#pragma once

// For small layers. A block, or for more than one band a cluster of blocks, holds all of a
// direction's recurrent weights, one chain in each thread. It takes one sample at a time through
// its steps, with one exchange each. Neighbouring lanes have a unit: four for each band.

#include "cuda/any_float.cuh"
#include "cuda/lstm/cursor.cuh"
#include "cuda/lstm/each_element.cuh"
#include "cuda/lstm/held_weights.cuh"
#include "cuda/lstm/per_sample/exchange.cuh"

namespace dlops::cuda::lstm::per_sample {

/// A multiprocessor has the registers for this many.
inline constexpr int resident_threads = 512;

template <int Bands>
inline constexpr int sample_blocks = Bands == 1 ? 1 : cluster_blocks;
template <int Bands>
inline constexpr int most_threads = gate_count * Bands * Bands * band_units / sample_blocks<Bands>;

#if __CUDA_ARCH__ >= 900
inline constexpr bool compiles_clusters = true;
#else
inline constexpr bool compiles_clusters = false;
#endif

template <class Recurrence>
struct Launch {
  Recurrence problem;
  numerics::StepWeights weights[2];
};

/// What a thread of this block works on. The grid is samples' blocks by directions.
template <int Bands>
struct Seat {
  static constexpr int unit_lanes = gate_count * Bands;

  __device__ Seat(int thread, std::int64_t hidden)
      : lane(thread % unit_lanes),
        gate(thread % gate_count),
        unit((static_cast<int>(blockIdx.x % sample_blocks<Bands> * blockDim.x) + thread) /
             unit_lanes),
        exists(unit < hidden),
        read_unit(min(unit, static_cast<int>(hidden) - 1)),
        column((gate * static_cast<int>(hidden)) + read_unit) {}

  static __device__ std::int64_t first_sample() { return blockIdx.x / sample_blocks<Bands>; }
  static __device__ std::int64_t sample_stride() { return gridDim.x / sample_blocks<Bands>; }

  /// The whole tree over the sums of those of the unit's lanes that lie `Apart`.
  template <int Apart>
  static __device__ __forceinline__ float total_of(float sum) {
#pragma unroll
    for (int bit = Apart; bit < unit_lanes; bit *= 2) sum += __shfl_xor_sync(whole_warp, sum, bit);
    return sum + 0.0F;
  }

  [[nodiscard]] __device__ bool keeps_gate() const { return exists && lane < gate_count; }
  [[nodiscard]] __device__ bool leads() const { return exists && lane == 0; }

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

/// False while sizing, and if the stream has too few multiprocessors for a cluster.
template <class Pass>
bool try_walk(const typename Pass::Problem& problem, const core::Workspace& workspace) {
  if (workspace.sizing()) return false;
  const CudaStream& stream = stream_of(workspace);
  Launch<typename Pass::Problem> launch{problem, {problem.weights(0, 0), problem.weights(0, 1)}};
  constexpr int blocks = sample_blocks<Pass::bands>;
  const int threads = warp_threads * warps_for(problem.hidden) / blocks;
  const std::int64_t all_blocks = numerics::round_up(
      stream.resident_blocks(problem.batch.samples * blocks, resident_threads / threads), blocks);
  void* arguments[] = {&launch};
  return stream.launch_clusters(
      reinterpret_cast<const void*>(per_sample_kernel<Pass>),
      {static_cast<unsigned>(all_blocks), static_cast<unsigned>(problem.direction_count)}, blocks,
      threads, arguments);
}

}  // namespace dlops::cuda::lstm::per_sample
