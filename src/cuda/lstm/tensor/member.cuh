#pragma once

// What a team's block does in both passes. In every step its warps receive their terms straight
// into registers, multiply them, and leave subtrees of the sums in shared memory. Then each thread
// folds those of one unit, for one sample or a few, computes the cell, and posts the next terms.
// Blocks wait for each other, so they are launched all at once.

#include "cuda/async_copy.cuh"
#include "cuda/lstm/each_element.cuh"
#include "cuda/lstm/held_weights.cuh"
#include "cuda/lstm/tensor/ring.cuh"

namespace dlops::cuda::lstm::tensor {

/// A warp holds this many chains of a tile of columns: of one tile, of as many tiles, or two of
/// two.
inline constexpr int warp_chains = 4;

/// A block's share of a step's product. A warp has `span` neighbouring chains of each of its tiles.
struct Share {
  /// The forward pass has a column for each gate of a unit, and the backward pass a term.
  Share(const Teams& teams, int unit_columns)
      : columns(teams.block_units() * unit_columns),
        chains(teams.bands * gate_count / unit_columns),
        span(std::max(warp_chains * mma_rows / columns, 1)),
        subtrees(chains / span) {}

  /// The padding spreads a warp's stores over all banks.
  [[nodiscard]] DLOPS_SHARED int pitch() const { return columns + 4; }

  int columns, chains, span, subtrees;
};

struct Launch {
  Teams teams;
  Share share;
  Fragments weights;
  unsigned* rings;  ///< by slot, direction and team
  int slot_words;
  int first_direction;

  [[nodiscard]] DLOPS_SHARED int padded_samples() const {
    return static_cast<int>(numerics::round_up(teams.wave_samples, party_samples));
  }
  [[nodiscard]] DLOPS_SHARED int team_words() const {
    return share.chains * teams.wave_samples * line_words;
  }
};

/// Shared memory holds the samples' lengths, the subtrees by sample and column, and `Notes` arrays
/// of the pass's own, each with a float for every cell. The grid is members by teams by directions.
template <int Span, int Notes>
class Member {
 public:
  __device__ __forceinline__ Member(const Launch& launch, float* shared)
      : direction(launch.first_direction + static_cast<int>(blockIdx.z)),
        unit((static_cast<int>(blockIdx.x) * launch.teams.block_units()) +
             (thread_index() % launch.teams.block_units())),
        ring(launch.rings +
                 (std::int64_t{(direction * launch.teams.count) + static_cast<int>(blockIdx.y)} *
                  launch.team_words()),
             launch.slot_words, launch.teams.wave_samples),
        launch_(launch),
        units_(launch.teams.block_units()),
        lengths_(reinterpret_cast<std::int64_t*>(shared)),
        sums_(shared + (2 * launch.padded_samples())),
        notes_(sums_ + (launch.share.subtrees * subtree_floats())),
        subtree_(thread_index() / warp_threads % launch.share.subtrees),
        first_tile_(thread_index() / warp_threads / launch.share.subtrees * tiles) {
    const int block_tiles = launch.share.columns / mma_rows;
#pragma unroll
    for (int i = 0; i < warp_chains; ++i) {
      const int tile = (static_cast<int>(blockIdx.x) * block_tiles) +
                       min(first_tile_ + (i / Span), block_tiles - 1);
      weights_[i] = launch.weights.load(direction, tile, (subtree_ * Span) + (i % Span));
    }
  }

  static int sample_bytes(const Launch& launch) {
    return float_bytes * (2 + (launch.share.subtrees * launch.share.pitch()) +
                          (Notes * launch.teams.block_units()));
  }

  /// Calls `walk(first_sample)` for each of the team's waves.
  template <class Walk>
  __device__ __forceinline__ void for_each_wave(const numerics::Batch& batch, const Walk& walk) {
    const int samples = launch_.teams.wave_samples;
    for (int first = static_cast<int>(blockIdx.y) * samples; first < batch.samples;
         first += launch_.teams.count * samples) {
      __syncthreads();
      for (int row = thread_index(); row < samples; row += static_cast<int>(blockDim.x))
        lengths_[row] = first + row < batch.samples ? batch.length(first + row) : 0;
      __syncthreads();
      walk(first);
    }
  }

  /// Calls `body(row)` for the wave's samples in which this thread has the cell of `unit`.
  template <class Body>
  __device__ __forceinline__ void for_each_row(const Body& body) const {
    const int shift = __ffs(units_) - 1;
    const int rows = static_cast<int>(blockDim.x) >> shift;
#pragma unroll 1
    for (int row = thread_index() >> shift; row < launch_.teams.wave_samples; row += rows)
      body(row);
  }

  [[nodiscard]] __device__ __forceinline__ bool has(std::int64_t step, int row) const {
    return static_cast<std::uint64_t>(step) < static_cast<std::uint64_t>(lengths_[row]);
  }

  [[nodiscard]] __device__ __forceinline__ float& note(int index, int row) const {
    return notes_[(((index * launch_.teams.wave_samples) + row) * units_) + (unit & (units_ - 1))];
  }

  /// The note has arrived after the next `multiply`. It is 0 unless it `exists`.
  __device__ __forceinline__ void fetch(int index, int row, const float* from, bool exists) const {
    start_copy<1>(address_of(&note(index, row)), from, exists);
  }

  __device__ __forceinline__ void await_notes() const {
    close_copy_group();
    await_own_copy_groups<0>();
  }

  /// The whole block calls it, for the last round's terms.
  __device__ __forceinline__ void multiply() const {
    if (first_tile_ * mma_rows < launch_.share.columns) {
#pragma unroll 1
      for (int first = 0; first < launch_.teams.wave_samples; first += parties * party_samples) {
        ChainTerms terms[parties][Span];
        ring.receive(first, subtree_ * Span, terms);
        with_constant(is_f16(), [&](auto f16) { multiply_parties<f16.value>(first, terms); });
      }
    }
    await_notes();
    __syncthreads();
  }

  /// The unit's whole sums.
  template <int Width>
  [[nodiscard]] __device__ __forceinline__ Floats<Width> sums(int row) const {
    const float* const first =
        sums_ + (row * launch_.share.pitch()) + ((unit & (units_ - 1)) * Width);
    const int count = launch_.share.subtrees;
    // Four leaves at a time, as the weights leave few registers.
    const auto four = [&](int from) {
      if (from >= count) return Floats<Width>{};
      return tree_of<4>([&](int i) {
        return from + i < count ? load<Width>(first + ((from + i) * subtree_floats()))
                                : Floats<Width>{};
      });
    };
    return tree_of<most_warps / 4>([&](int i) { return four(4 * i); }) + Floats<Width>{};
  }

  [[nodiscard]] __device__ bool is_f16() const { return launch_.weights.is_f16; }

  const int direction;
  const int unit;  ///< it may lie past the layer's
  Ring ring;

 private:
  static constexpr int tiles = warp_chains / Span;
  /// Of which the terms are on their way at once.
  static constexpr int parties = Span == 1 ? 2 : 1;

  [[nodiscard]] __device__ int subtree_floats() const {
    return launch_.padded_samples() * launch_.share.pitch();
  }

  template <bool IsF16>
  __device__ __forceinline__ void multiply_parties(int first,
                                                   const ChainTerms (&terms)[parties][Span]) const {
    const int pitch = launch_.share.pitch();
    float* const to =
        sums_ + (subtree_ * subtree_floats()) + (first_tile_ * mma_rows) + place_of_lane(pitch);
#pragma unroll
    for (int party = 0; party < parties; ++party) {
      const int sample = first + (party * party_samples);
      if (sample >= launch_.teams.wave_samples) break;
#pragma unroll
      for (int tile = 0; tile < tiles; ++tile) {
        store_tile(to + (sample * pitch) + (tile * mma_rows), pitch, tree_of<Span>([&](int chain) {
                     return chain_sums<IsF16>(weights_[(tile * Span) + chain], terms[party][chain]);
                   }));
      }
    }
  }

  const Launch& launch_;
  int units_;  ///< a power of two
  std::int64_t* lengths_;
  float* sums_;
  float* notes_;
  int subtree_, first_tile_;
  ChainWeights weights_[warp_chains];
};

template <class Pass>
__global__ void __launch_bounds__(most_threads, 1)
    tensor_walk_kernel([[maybe_unused]] const __grid_constant__ typename Pass::Problem problem,
                       [[maybe_unused]] const __grid_constant__ Launch launch) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ __align__(16) float shared[];
  Pass(problem, launch, shared).run();
#endif
}

template <class Problem>
Launch plan_launch(const Problem& problem, int unit_columns, const Gpu& gpu) {
  const Teams teams(problem.hidden, static_cast<int>(problem.batch.samples),
                    problem.direction_count, gpu.multiprocessors);
  return {teams, Share(teams, unit_columns), {}, nullptr, 0, 0};
}

/// False while sizing, and if the stream has fewer multiprocessors than its GPU and they are too
/// few. Nothing but scratch has been written then.
template <class Pass>
bool try_walk(const typename Pass::Problem& problem, Launch launch, core::Workspace workspace) {
  const CudaStream& stream = stream_of(workspace);
  Teams& teams = launch.teams;
  const int sample_bytes = Pass::sample_bytes(launch);
  teams.limit_waves(static_cast<int>(problem.batch.samples),
                    stream.gpu.max_shared_bytes / sample_bytes / party_samples * party_samples);
  launch.slot_words = problem.direction_count * teams.count * launch.team_words();
  auto* const rings = workspace.take<uint4>(std::int64_t{ring_slots} * launch.slot_words / 4);
  // A short walk reads only the first slots.
  const std::int64_t rounds =
      problem.batch.steps *
      numerics::ceil_div(problem.batch.samples, teams.count * teams.wave_samples);
  const std::int64_t quads = std::min<std::int64_t>(ring_slots, rounds + 1) * launch.slot_words / 4;
  launch.rings = reinterpret_cast<unsigned*>(rings);
  launch.weights = {{problem.weights(0, 0), problem.weights(0, 1)},
                    problem.direction_count,
                    problem.factors,
                    std::int64_t{teams.members} * launch.share.columns,
                    launch.share.chains,
                    workspace,
                    {rings, quads, blank}};
  if (workspace.sizing()) return false;

  void* arguments[] = {const_cast<typename Pass::Problem*>(&problem), &launch};
  for (; launch.first_direction < problem.direction_count;
       launch.first_direction += teams.directions) {
    if (!stream.launch_at_once(reinterpret_cast<const void*>(tensor_walk_kernel<Pass>),
                               dim3(teams.members, teams.count, teams.directions),
                               teams.block_threads(), launch.padded_samples() * sample_bytes,
                               arguments))
      return false;
  }
  return true;
}

}  // namespace dlops::cuda::lstm::tensor
