#pragma once

// The weights that a thread holds, and their product with samples' terms in shared memory.

#include "core/workspace.hpp"
#include "cuda/device.cuh"
#include "cuda/lstm/weight_cut.hpp"

namespace dlops::cuda::lstm {

inline constexpr int chain_quads = chain_terms / 4;
inline constexpr int thread_quads = thread_columns * chain_quads;

/// Each direction's weights, as [direction][block][column][quad][thread], padded with zeros.
const Floats<4>* pack_weights(const numerics::StepWeights (&weights)[2], int directions,
                              const WeightCut& cut, core::Workspace& workspace);

template <class Problem>
const Floats<4>* pack_weights(const Problem& problem, int product, const WeightCut& cut,
                              core::Workspace& workspace) {
  return pack_weights({problem.weights(product, 0), problem.weights(product, 1)},
                      problem.direction_count, cut, workspace);
}

template <int Threads>
class HeldWeights {
 public:
  /// A sample's sums go by chain, and then by the block's column.
  static constexpr int sample_sums = Threads * thread_columns;

  __device__ __forceinline__ HeldWeights(const Floats<4>* packed, std::int64_t block) {
    const Floats<4>* const own = packed + (block * thread_quads * Threads) + thread_index();
#pragma unroll
    for (int i = 0; i < thread_quads; ++i)
      quads_[i / chain_quads][i % chain_quads] = own[i * Threads];
  }

  /// `terms` and `sums` are this thread's for the first sample. Samples' terms lie `pitch` apart.
  __device__ __forceinline__ void multiply(const float* terms, int pitch, float* sums,
                                           int samples) const {
#pragma unroll 1
    for (; samples >= 2; samples -= 2, terms += 2 * pitch, sums += 2 * sample_sums)
      multiply<2>(terms, pitch, sums);
    if (samples == 1) multiply<1>(terms, pitch, sums);
  }

 private:
  template <int Samples>
  __device__ __forceinline__ void multiply(const float* terms, int pitch, float* sums) const {
    Floats<thread_columns> chains[Samples] = {};
#pragma unroll
    for (int quad = 0; quad < chain_quads; ++quad) {
#pragma unroll
      for (int sample = 0; sample < Samples; ++sample) {
        const Floats<4> four = load<4>(terms + (sample * pitch) + (4 * quad));
#pragma unroll
        for (int i = 0; i < 4 * thread_columns; ++i) {
          float& sum = chains[sample].at[i % thread_columns];
          sum = numerics::fma(four.at[i / thread_columns],
                              quads_[i % thread_columns][quad].at[i / thread_columns], sum);
        }
      }
    }
#pragma unroll
    for (int sample = 0; sample < Samples; ++sample)
      store(sums + (sample * sample_sums), chains[sample]);
  }

  Floats<4> quads_[thread_columns][chain_quads];
};

__device__ __forceinline__ numerics::Gates gates_in(const Floats<gate_count>& quad) {
  return numerics::Gates::load(quad.at, 1);
}

__device__ __forceinline__ Floats<gate_count> quad_of(const numerics::Gates& gates) {
  return {gates.input, gates.forget, gates.candidate, gates.output};
}

template <int Width>
__device__ __forceinline__ Floats<Width> operator+(Floats<Width> left, const Floats<Width>& right) {
#pragma unroll
  for (int i = 0; i < Width; ++i) left.at[i] += right.at[i];
  return left;
}

/// The tree over `leaf(0)` and those after it, but for its closing +0.
template <int Leaves, int First = 0, class Leaf>
__device__ __forceinline__ auto tree_of(const Leaf& leaf) {
  if constexpr (Leaves == 1) {
    return leaf(First);
  } else {
    return tree_of<Leaves / 2, First>(leaf) + tree_of<Leaves / 2, First + (Leaves / 2)>(leaf);
  }
}

/// The most loads that a thread has in flight at once.
inline constexpr int most_leaves = 16;

/// Calls `body` with a constant that is `most_leaves`, or a smaller one that still holds `count`.
template <class Body>
__device__ __forceinline__ auto with_leaves_for(int count, const Body& body) {
  if (count <= most_leaves / 4) return body(std::integral_constant<int, most_leaves / 4>{});
  if (count <= most_leaves / 2) return body(std::integral_constant<int, most_leaves / 2>{});
  return body(std::integral_constant<int, most_leaves>{});
}

/// The whole tree over at most `most_leaves` sums that lie `pitch` apart.
template <int Width, class Pitch>
__device__ __forceinline__ Floats<Width> fold(const float* sums, Pitch pitch, int count) {
  return with_leaves_for(count, [&](auto leaves) {
    Floats<Width> values[leaves] = {};
#pragma unroll
    for (int i = 0; i < leaves; ++i) {
      if (i < count) values[i] = load<Width>(sums + (i * pitch));
    }
    return tree_of<leaves>([&](int i) { return values[i]; }) + Floats<Width>{};
  });
}

}  // namespace dlops::cuda::lstm
