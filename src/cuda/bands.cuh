#pragma once

// Tree sums down columns. A block takes a band of rows of a few columns. A thread folds eight rows
// of one column, and the threads above one another are folded in shared memory. A band is a power
// of two high, so its sum is a subtree.

#include <algorithm>
#include <bit>

#include "cuda/device.cuh"
#include "numerics/basics.hpp"

namespace dlops::cuda {

inline constexpr int thread_rows = 8;
inline constexpr int max_threads_in_block = 1024;

inline int power_of_two_for(std::int64_t count, std::int64_t most) {
  return static_cast<int>(std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(count, 1, most)));
}

struct BandPlan {
  /// The most rows that one band can have, in strips a sector wide.
  static constexpr int tallest = max_threads_in_block / 8 * thread_rows;

  /// Runs of `adjacent` columns lie side by side. A small problem goes in one launch if it can,
  /// in strips only a sector wide, and so does any that asks to be `tall`.
  BandPlan(std::int64_t rows, std::int64_t columns, std::int64_t adjacent, bool tall = false) {
    const std::int64_t levels = numerics::ceil_div(rows, thread_rows);
    tall = tall || rows * columns <= (1 << 16);
    const int narrowest = power_of_two_for(adjacent, tall ? 8 : warp_threads);
    const int down = power_of_two_for(levels, (tall ? max_threads_in_block : 256) / narrowest);
    threads = std::max(256, down * narrowest);
    across_bits = std::countr_zero<unsigned>(threads / down);
    bands = std::max<std::int64_t>(1, numerics::ceil_div(levels, down));
    strips = numerics::ceil_div(columns, threads / down);
  }

  int threads;
  int across_bits;  ///< of the number of columns in a strip
  std::int64_t bands;
  std::int64_t strips;
};

template <class Join>
__device__ __forceinline__ float fold_eight(const float (&values)[8]) {
  const Join join;
  return join(join(join(values[0], values[1]), join(values[2], values[3])),
              join(join(values[4], values[5]), join(values[6], values[7])));
}

/// The whole block calls it. The first `across` threads get their columns' results.
template <class Join>
__device__ __forceinline__ float fold_band(const float (&values)[thread_rows], int across,
                                           float neutral) {
  __shared__ float results[max_threads_in_block];
  float result = fold_eight<Join>(values);
  for (int distance = across; distance < warp_threads; distance *= 2)
    result = Join{}(result, __shfl_xor_sync(whole_warp, result, distance));
  // What is left, at most 32 values a column, goes eight at a time.
  for (int distance = max(across, warp_threads); distance < blockDim.x; distance *= 8) {
    __syncthreads();
    results[thread_index()] = result;
    __syncthreads();
    float below[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      below[i] = thread_index() + (i * distance) < blockDim.x
                     ? results[thread_index() + (i * distance)]
                     : neutral;
    }
    result = fold_eight<Join>(below);
  }
  return result;
}

}  // namespace dlops::cuda
