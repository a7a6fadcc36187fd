#pragma once

// A step's weights as the tensor cores take them: their columns are the rows of `add_product`, and
// eight samples are its columns. Of each 16 terms, a lane has the four from `4 * (lane % 4)` on.

#include "core/workspace.hpp"
#include "cuda/lstm/weight_cut.hpp"
#include "cuda/mma.cuh"

namespace dlops::cuda::lstm {

inline constexpr int chain_products = chain_terms / mma_terms;

/// One chain of 16 columns.
struct ChainWeights {
  uint4 at[chain_products];
};

/// One chain of eight samples.
struct ChainTerms {
  uint2 at[chain_products];
};

/// Quads that the launch which packs the weights also fills with a word.
struct Filling {
  uint4* quads = nullptr;
  std::int64_t count = 0;
  unsigned word = 0;
};

/// By direction, tile of 16 columns, chain, product and lane. It is padded with zeros.
struct Fragments {
  Fragments() = default;
  Fragments(const numerics::StepWeights (&weights)[2], int directions, DType factors,
            std::int64_t padded_columns, int padded_chains, core::Workspace& workspace,
            const Filling& filling = {});

  [[nodiscard]] __device__ __forceinline__ ChainWeights load(int direction, int tile,
                                                             int chain) const {
    const std::int64_t index = (((direction * tiles) + tile) * chains) + chain;
    const uint4* const own =
        packed + (index * chain_products * warp_threads) + (thread_index() % warp_threads);
    ChainWeights weights;
#pragma unroll
    for (int i = 0; i < chain_products; ++i) weights.at[i] = own[i * warp_threads];
    return weights;
  }

  std::int64_t tiles = 0;
  int chains = 0;
  bool is_f16 = false;
  uint4* packed = nullptr;
};

template <bool IsF16>
__device__ __forceinline__ Floats<4> chain_sums(const ChainWeights& weights,
                                                const ChainTerms& terms) {
  Floats<4> sums{};
#pragma unroll
  for (int i = 0; i < chain_products; ++i) add_product<IsF16>(sums.at, weights.at[i], terms.at[i]);
  return sums;
}

/// Where a lane's first sum belongs, if samples lie `pitch` apart.
__device__ __forceinline__ int place_of_lane(int pitch) {
  const int lane = thread_index() % warp_threads;
  return (2 * (lane % 4) * pitch) + (lane / 4);
}

__device__ __forceinline__ void store_tile(float* first, int pitch, const Floats<4>& sums) {
#pragma unroll
  for (int i = 0; i < 4; ++i) first[(i % 2 * pitch) + (i / 2 * mma_rows / 2)] = sums.at[i];
}

__device__ __forceinline__ uint2 narrow_gates(bool is_f16, const numerics::Gates& gates) {
  return {narrow_pair(is_f16, gates.input, gates.forget),
          narrow_pair(is_f16, gates.candidate, gates.output)};
}

__device__ __forceinline__ void store_gates(std::uint16_t* to, std::int64_t pitch, uint2 gates) {
#pragma unroll
  for (int i = 0; i < gate_count; ++i)
    to[i * pitch] = static_cast<std::uint16_t>((i < 2 ? gates.x : gates.y) >> (i % 2 * 16));
}

}  // namespace dlops::cuda::lstm
