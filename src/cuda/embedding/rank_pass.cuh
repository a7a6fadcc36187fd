#pragma once

// A whole sort in one pass: a term's place is the number of terms that precede it. A block finds
// the places of a few consecutive ids, its keys. It sorts them, looks every id up among them, and
// counts the ids that land on each key and in each gap.

#include "cuda/embedding/radix_pass.cuh"
#include "cuda/embedding/sort.cuh"

namespace dlops::cuda {

/// Every block reads all ids, so with more keys than this for each multiprocessor, digits are
/// faster.
inline constexpr int most_key_levels = 6;
inline constexpr int most_keys = 1 << most_key_levels;

/// The rows that `Count` ids name, a block apart from `first` on. `no_row` for what is no term, or
/// lies past `size`, which is not 0.
template <int Count>
__device__ __forceinline__ void load_term_rows(const numerics::Lookup& lookup, int first, int size,
                                               std::uint32_t (&rows)[Count]) {
  int positions[Count];
  std::int64_t ids[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i) positions[i] = min(first + (i * sort_threads), size - 1);
  load_ids(lookup.ids, positions, ids);
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const bool is_term = first + (i * sort_threads) < size && lookup.is_term(ids[i]);
    rows[i] = is_term ? static_cast<std::uint32_t>(ids[i]) : no_row;
  }
}

/// In shared memory. There are 2^levels keys, and the first threads hold one each.
class RankedKeys {
 public:
  struct Rank {
    int smaller;  ///< keys
    int earlier_equals;
  };
  struct Tally {
    int in_gap;  ///< ids between the last smaller key and this one
    int before_block;
    int from_block;
  };

  __device__ __forceinline__ Rank arrange(std::uint32_t row, int levels) {
    const int keys = 1 << levels;
    const int key = thread_index() & (keys - 1);
    if (thread_index() < keys) {
      given_[key] = row;
      counts_[key] = 0;
      tallies_[key] = {};
    }
    __syncthreads();
    constexpr int equal = 1 << 16;  // two counts in one word
    const std::uint32_t own = given_[key];
    int counts = 0;
#pragma unroll 4
    for (int other = thread_index() >> levels; other < keys; other += sort_threads >> levels)
      counts += given_[other] < own ? 1 : (given_[other] == own && other < key ? equal : 0);
    atomicAdd(&counts_[key], counts);
    __syncthreads();
    const Rank rank{counts_[key] % equal, counts_[key] / equal};
    if (thread_index() < keys) {
      const int through = rank.smaller + rank.earlier_equals + 1;
      sorted_[through - 1] = row;
      if (through < keys) tree_[(keys + through) >> __ffs(through)] = row;
    }
    __syncthreads();
    return rank;
  }

  /// `is_early(i)` says whether the id lies before the block's own.
  template <int Count, class IsEarly>
  __device__ __forceinline__ void count(const std::uint32_t (&rows)[Count], int levels,
                                        const IsEarly& is_early) {
    int nodes[Count];
#pragma unroll
    for (int& node : nodes) node = 1;
#pragma unroll 1
    for (int level = 0; level < levels; ++level) {
#pragma unroll
      for (int i = 0; i < Count; ++i)
        nodes[i] = (2 * nodes[i]) + (tree_[nodes[i]] < rows[i] ? 1 : 0);
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const int key = nodes[i] - (1 << levels);
      if (rows[i] == no_row || rows[i] > sorted_[key]) continue;
      Tally& tally = tallies_[key];
      int& equals = is_early(i) ? tally.before_block : tally.from_block;
      atomicAdd(rows[i] < sorted_[key] ? &tally.in_gap : &equals, 1);
    }
  }

  /// Once all are counted: that of the first key with a row, where `in_gap` has all smaller ids.
  __device__ __forceinline__ Tally tally_of(Rank rank, int levels) {
    __syncthreads();
    const bool has_key = thread_index() < 1 << levels;
    const Tally own = has_key ? tallies_[thread_index()] : Tally{};
    const int before = block_sums(own.in_gap + own.before_block + own.from_block).before;
    if (has_key) tallies_[thread_index()].in_gap += before;
    __syncthreads();
    return tallies_[rank.smaller];
  }

 private:
  std::uint32_t given_[most_keys];
  int counts_[most_keys];
  std::uint32_t sorted_[most_keys];
  /// All but the largest, level by level, so that a warp's reads fall in different banks.
  std::uint32_t tree_[most_keys];
  Tally tallies_[most_keys];
};

/// Gives a run the number of its first term, so that the runs in between are empty.
__device__ __forceinline__ void rank_ids(const numerics::Lookup& lookup, int size, int block,
                                         int levels, const SortedIds& sorted) {
  __shared__ RankedKeys keys;
  const int first = block << levels;
  int terms = 0;
  if (first < size) {
    std::uint32_t row[1];
    load_term_rows(lookup, first + thread_index(), min(size, first + (1 << levels)), row);
    const RankedKeys::Rank rank = keys.arrange(row[0], levels);
    constexpr int batch = 8;
    for (int position = thread_index(); position < size; position += batch * sort_threads) {
      std::uint32_t rows[batch];
      load_term_rows(lookup, position, size, rows);
      keys.count(rows, levels, [&](int i) { return position + (i * sort_threads) < first; });
#pragma unroll
      for (const std::uint32_t other : rows) terms += other != no_row ? 1 : 0;
    }
    const auto [begin, before_block, from_block] = keys.tally_of(rank, levels);
    if (row[0] != no_row) {
      const int place = begin + before_block + rank.earlier_equals;
      sorted.terms[place] = {static_cast<std::uint32_t>(first + thread_index()), row[0]};
      sorted.starts[place] = place == begin ? place : begin + before_block + from_block;
      sorted.note_run(place, begin);
    }
  }
  if (block != 0) return;
  terms = block_sums(terms).total;
  if (threadIdx.x != 0) return;
  *sorted.totals = {terms, terms};
  sorted.starts[terms] = terms;
}

}  // namespace dlops::cuda
