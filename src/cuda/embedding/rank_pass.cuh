#pragma once

// A whole sort in one pass, for few ids: a term's place is the number of terms that precede it. A
// block finds the places of 32 ids, one in each lane, and its warps share the counting.

#include "cuda/embedding/radix_pass.cuh"
#include "cuda/embedding/sort.cuh"

namespace dlops::cuda {

inline constexpr int most_ranked_ids = 8192;

/// Copies the first `size` ids, padded to whole warps with `no_row`. Gives how many terms this
/// thread met.
__device__ __forceinline__ int stage_rows(const numerics::Lookup& lookup, int size,
                                          std::uint32_t* rows) {
  constexpr int batch = 4;
  const auto padded = static_cast<int>(numerics::round_up(size, warp_threads));
  int terms = 0;
  for (int first = thread_index(); first < padded; first += batch * sort_threads) {
    int positions[batch];
    std::int64_t ids[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) positions[i] = min(first + (i * sort_threads), size - 1);
    load_ids(lookup.ids, positions, ids);
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const int position = first + (i * sort_threads);
      const bool is_term = position < size && lookup.is_term(ids[i]);
      if (position < padded) rows[position] = is_term ? static_cast<std::uint32_t>(ids[i]) : no_row;
      terms += is_term ? 1 : 0;
    }
  }
  return terms;
}

/// How many of the warp's share of the quads [begin, end) are under `row`, and how many at most it.
__device__ __forceinline__ int2 count_up_to(std::uint32_t row, const uint4* quads, int begin,
                                            int end) {
  int2 found{0, 0};
#pragma unroll 4
  for (int index = begin + warp_index(); index < end; index += sort_warps) {
    const uint4 quad = quads[index];
    for (const std::uint32_t other : {quad.x, quad.y, quad.z, quad.w}) {
      found.x += other < row ? 1 : 0;
      found.y += other <= row ? 1 : 0;
    }
  }
  return found;
}

/// Gives a run the number of its first term, so that the runs in between are empty.
__device__ __forceinline__ void rank_ids(const numerics::Lookup& lookup, int size, int block,
                                         const SortedIds& sorted) {
  __shared__ uint4 quads[most_ranked_ids / 4];
  __shared__ int begins[warp_threads];
  __shared__ int places[warp_threads];
  __shared__ int ends[warp_threads];
  auto* const rows = reinterpret_cast<std::uint32_t*>(quads);
  const int lane = lane_index();
  if (warp_index() == 0) begins[lane] = places[lane] = ends[lane] = 0;
  const int terms = block_sums(stage_rows(lookup, size, rows)).total;
  if (block == 0 && threadIdx.x == 0) {
    *sorted.totals = {terms, terms};
    sorted.starts[terms] = terms;
  }
  const int first = block * warp_threads;
  if (first >= size) return;

  const std::uint32_t row = rows[first + lane];
  const int2 earlier = count_up_to(row, quads, 0, first / 4);
  const int2 later = count_up_to(row, quads, first / 4, (size + 3) / 4);
  int earlier_in_block = 0;
  for (int other = warp_index(); other < lane; other += sort_warps)
    earlier_in_block += rows[first + other] == row ? 1 : 0;
  atomicAdd(&begins[lane], earlier.x + later.x);
  atomicAdd(&places[lane], earlier.y + earlier_in_block + later.x);
  atomicAdd(&ends[lane], earlier.y + later.y);
  __syncthreads();

  if (warp_index() != 0 || row == no_row) return;
  const int place = places[lane];
  sorted.terms[place] = {static_cast<std::uint32_t>(first + lane), row};
  sorted.starts[place] = place == begins[lane] ? place : ends[lane];
  sorted.note_run(place, begins[lane]);
}

}  // namespace dlops::cuda
