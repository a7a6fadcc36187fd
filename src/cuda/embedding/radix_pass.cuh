#pragma once

// One pass of a stable radix sort, lowest digit first. A block takes a chunk of the terms, and
// thread d keeps the books for digit d. The first pass reads the ids, and drops those that are not
// terms.

#include "cuda/embedding/access.cuh"

namespace dlops::cuda {

inline constexpr int least_digit_bits = 2;
inline constexpr int most_digit_bits = 9;
inline constexpr int sort_threads = 1 << most_digit_bits;
inline constexpr int sort_warps = sort_threads / warp_threads;
inline constexpr int tile_rounds = 8;
inline constexpr int tile_terms = sort_threads * tile_rounds;
inline constexpr std::uint32_t no_row = ~0U;

__device__ __forceinline__ int lane_index() { return thread_index() % warp_threads; }
__device__ __forceinline__ int warp_index() { return thread_index() / warp_threads; }
__device__ __forceinline__ unsigned earlier_lanes() { return (1U << lane_index()) - 1; }

__device__ __forceinline__ int inclusive_warp_sum(int value) {
#pragma unroll
  for (int distance = 1; distance < warp_threads; distance *= 2) {
    const int earlier = __shfl_up_sync(whole_warp, value, distance);
    if (lane_index() >= distance) value += earlier;
  }
  return value;
}

struct BlockSums {
  int before;  ///< of the earlier threads
  int total;
};

__device__ __forceinline__ BlockSums block_sums(int value) {
  __shared__ int warp_totals[sort_warps];
  const int inclusive = inclusive_warp_sum(value);
  __syncthreads();  // an earlier call may still be reading
  if (lane_index() == warp_threads - 1) warp_totals[warp_index()] = inclusive;
  __syncthreads();
  const int own = lane_index() < sort_warps ? warp_totals[lane_index()] : 0;
  const int through = inclusive_warp_sum(own);
  return {__shfl_sync(whole_warp, through - own, warp_index()) + inclusive - value,
          __shfl_sync(whole_warp, through, sort_warps - 1)};
}

struct RadixPass {
  using Tile = numerics::Occurrence[tile_rounds];

  const numerics::Lookup& lookup;
  const numerics::Occurrence* from;  ///< null for the ids
  numerics::Occurrence* to;
  int shift;
  int bits;
  int begin;  ///< of this block's chunk
  int end;

  [[nodiscard]] __device__ int digits() const { return 1 << bits; }
  [[nodiscard]] __device__ int digit(std::uint32_t row) const {
    return static_cast<int>(row >> shift) & (digits() - 1);
  }

  /// Each warp gets consecutive terms, 32 in a round. Returns the number of rounds.
  __device__ __forceinline__ int load_tile(int first, Tile& tile) const {
    const int rounds = (min(end - first, tile_terms) + sort_threads - 1) / sort_threads;
    const int own_first = first + (warp_index() * rounds * warp_threads) + lane_index();
    int places[tile_rounds];
#pragma unroll
    for (int i = 0; i < tile_rounds; ++i)
      places[i] = min(own_first + (min(i, rounds - 1) * warp_threads), end - 1);
    if (from == nullptr) {
      std::int64_t ids[tile_rounds];
      load_ids(lookup.ids, places, ids);
#pragma unroll
      for (int i = 0; i < tile_rounds; ++i) {
        tile[i] = {static_cast<std::uint32_t>(places[i]),
                   lookup.is_term(ids[i]) ? static_cast<std::uint32_t>(ids[i]) : no_row};
      }
    } else {
#pragma unroll
      for (int i = 0; i < tile_rounds; ++i) tile[i] = from[places[i]];
    }
#pragma unroll
    for (int i = 0; i < tile_rounds; ++i) {
      if (i >= rounds || own_first + (i * warp_threads) >= end) tile[i].row = no_row;
    }
    return rounds;
  }

  /// `counts` is [chunks, digits].
  __device__ __forceinline__ void count(int chunk, int* counts) const {
    __shared__ int found[sort_threads];
    found[thread_index()] = 0;
    __syncthreads();
    for (int first = begin; first < end; first += tile_terms) {
      Tile tile;
      load_tile(first, tile);
#pragma unroll
      for (const numerics::Occurrence& term : tile) {
        if (term.row != no_row) atomicAdd(&found[digit(term.row)], 1);
      }
    }
    __syncthreads();
    if (thread_index() < digits()) counts[(chunk << bits) + thread_index()] = found[thread_index()];
  }

  /// Where this chunk's first term with the thread's digit goes, and the number of terms.
  __device__ __forceinline__ BlockSums first_place(int chunk, int chunks, const int* counts) const {
    __shared__ int in_all[sort_threads];
    __shared__ int in_earlier[sort_threads];
    in_all[thread_index()] = in_earlier[thread_index()] = 0;
    __syncthreads();
    // The stride is a multiple of the digits, so a thread meets the same four in every chunk.
    int all[4] = {};
    int earlier[4] = {};
#pragma unroll 8
    for (int i = 4 * thread_index(); i < chunks << bits; i += 4 * sort_threads) {
      const int4 quad = *reinterpret_cast<const int4*>(counts + i);
      const int found[4] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        all[j] += found[j];
        earlier[j] += i < chunk << bits ? found[j] : 0;
      }
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const int own = ((4 * thread_index()) + j) & (digits() - 1);
      if (all[j] != 0) atomicAdd(&in_all[own], all[j]);
      if (earlier[j] != 0) atomicAdd(&in_earlier[own], earlier[j]);
    }
    __syncthreads();
    const BlockSums sums = block_sums(in_all[thread_index()]);
    return {sums.before + in_earlier[thread_index()], sums.total};
  }

  /// Moves a tile. `place` is where the terms with the thread's digit go, and is advanced past
  /// them. It calls `placed(place, digit)` for each.
  template <class Placed>
  __device__ __forceinline__ void scatter(const Tile& tile, int rounds, int& place,
                                          const Placed& placed) const {
    __shared__ union {
      int next[sort_warps][sort_threads];
      numerics::Occurrence ordered[tile_terms];
    } memory;
    __shared__ int shifts[sort_threads];
    auto& next = memory.next;
    int* const own_next = next[warp_index()];
    __syncthreads();  // the last tile has been read
    for (int i = lane_index(); i < digits(); i += warp_threads) own_next[i] = 0;
    int ranks[tile_rounds] = {};
#pragma unroll
    for (int i = 0; i < tile_rounds; ++i) {
      if (i >= rounds) continue;
      const bool is_term = tile[i].row != no_row;
      const int own = digit(tile[i].row);
      unsigned equals = __ballot_sync(whole_warp, is_term);
#pragma unroll
      for (int bit = 0; bit < most_digit_bits; ++bit) {
        const bool is_set = ((own >> bit) & 1) != 0;
        equals &= __ballot_sync(whole_warp, is_set) ^ (is_set ? 0 : whole_warp);
      }
      __syncwarp();
      ranks[i] = own_next[own] + __popc(equals & earlier_lanes());
      __syncwarp();
      if (is_term && equals >> lane_index() == 1) own_next[own] = ranks[i] + 1;
    }
    __syncthreads();
    const bool has_digit = thread_index() < digits();
    int found = 0;
#pragma unroll
    for (const auto& warp_counts : next) found += has_digit ? warp_counts[thread_index()] : 0;
    const BlockSums in_tile = block_sums(found);
    int at = in_tile.before;
    shifts[thread_index()] = place - at;
    place += found;
    if (has_digit) {
#pragma unroll
      for (auto& warp_counts : next) {
        const int in_warp = warp_counts[thread_index()];
        warp_counts[thread_index()] = at;
        at += in_warp;
      }
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < tile_rounds; ++i) ranks[i] += own_next[digit(tile[i].row)];

    // Ordering the tile first lets neighbouring lanes write neighbouring places.
    __syncthreads();
#pragma unroll
    for (int i = 0; i < tile_rounds; ++i) {
      if (tile[i].row != no_row) memory.ordered[ranks[i]] = tile[i];
    }
    __syncthreads();
#pragma unroll 4
    for (int i = thread_index(); i < in_tile.total; i += sort_threads) {
      const numerics::Occurrence term = memory.ordered[i];
      const int own = digit(term.row);
      to[i + shifts[own]] = term;
      placed(i + shifts[own], own);
    }
  }
};

}  // namespace dlops::cuda
