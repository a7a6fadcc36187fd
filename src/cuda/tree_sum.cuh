#pragma once

#include "cuda/device.cuh"
#include "cuda/runtime/stream.hpp"
#include "numerics/basics.hpp"

namespace dlops::cuda {

// The tree sum of docs/numerics.md. A thread folds four neighbouring terms, shuffles fold the
// threads, and longer runs are folded piece by piece. Every piece is a power of two long and starts
// at a multiple of its length, so it is a subtree, and the team's size has no say in the result.

inline constexpr int thread_terms = 4;

/// Joins the values of each `lanes` neighbouring lanes, and gives all of them the result.
template <class Join, class T>
__device__ __forceinline__ T fold_lanes(T value, int lanes, Join join = {}) {
#pragma unroll
  for (int distance = 1; distance < warp_threads; distance *= 2) {
    if (distance < lanes) value = join(value, __shfl_xor_sync(whole_warp, value, distance));
  }
  return value;
}

/// The same across a whole block, from each warp's result.
template <class Join, class T>
__device__ __forceinline__ T fold_warps(T value, T neutral = 0, Join join = {}) {
  __shared__ T warp_values[warp_threads];
  const int lane = thread_index() % warp_threads;
  __syncthreads();  // an earlier call may still be reading
  if (lane == 0) warp_values[thread_index() / warp_threads] = value;
  __syncthreads();
  return fold_lanes(lane < blockDim.x / warp_threads ? warp_values[lane] : neutral, warp_threads,
                    join);
}

template <class T, class Join, class Term>
__device__ __forceinline__ T thread_tree(std::int64_t first, std::int64_t end, const Term& term) {
  T values[thread_terms] = {};
  if (first + thread_terms <= end) {
#pragma unroll
    for (int i = 0; i < thread_terms; ++i) values[i] = term(first + i);
  } else {
#pragma unroll
    for (int i = 0; i < thread_terms - 1; ++i) {
      if (first + i < end) values[i] = term(first + i);
    }
  }
  return Join{}(Join{}(values[0], values[1]), Join{}(values[2], values[3]));
}

/// A numerics::TreeAccumulator with one level in each lane, so that it needs no memory. The whole
/// warp makes every call, with one value.
template <class T, class Join>
class WarpTree {
 public:
  __device__ __forceinline__ void push(T value) {
    int level = 0;
    for (; ((count_ >> level) & 1) != 0; ++level)
      value = Join{}(__shfl_sync(whole_warp, subtree_, level), value);
    if (thread_index() % warp_threads == level) subtree_ = value;
    ++count_;
  }

  [[nodiscard]] __device__ __forceinline__ T total(T neutral = 0) const {
    T result = neutral;
    for (unsigned held = count_; held != 0; held &= held - 1)
      result = Join{}(__shfl_sync(whole_warp, subtree_, __ffs(static_cast<int>(held)) - 1), result);
    return result;
  }

 private:
  T subtree_ = 0;
  unsigned count_ = 0;
};

/// The tree of term(begin), ..., term(end - 1), by teams of `lanes` threads. A team smaller than a
/// warp must cover its terms at once. The whole warp calls it, and each thread gets its team's sum.
template <class T, class Join = numerics::Add, class Term>
__device__ __forceinline__ T warp_tree_sum(std::int64_t begin, std::int64_t end, int lanes,
                                           const Term& term) {
  constexpr int piece = warp_threads * thread_terms;
  const int offset = (thread_index() & (lanes - 1)) * thread_terms;
  const Join join;
  if (end - begin <= piece) {
    return join(fold_lanes<Join>(thread_tree<T, Join>(begin + offset, end, term), lanes), T{0});
  }
  WarpTree<T, Join> tree;
  for (; begin < end; begin += 2 * piece) {
    const T front = thread_tree<T, Join>(begin + offset, end, term);
    const T back = thread_tree<T, Join>(begin + piece + offset, end, term);
    tree.push(join(fold_lanes<Join>(front, warp_threads), fold_lanes<Join>(back, warp_threads)));
  }
  return tree.total();
}

/// The same by a whole block, whose size is a power of two.
template <class T, class Join = numerics::Add, class Term>
__device__ __forceinline__ T block_tree_sum(std::int64_t begin, std::int64_t end,
                                            const Term& term) {
  std::int64_t span = warp_threads * thread_terms;
  while (span * (blockDim.x / warp_threads) < end - begin) span *= 2;
  const std::int64_t first = begin + (span * (thread_index() / warp_threads));
  return fold_warps<Join>(
      warp_tree_sum<T, Join>(first, first + span < end ? first + span : end, warp_threads, term));
}

/// How a whole grid shares a sum: each block takes `span` terms.
struct GridSum {
  static constexpr int threads = 256;
  static constexpr int max_blocks = 2048;

  explicit GridSum(std::int64_t terms) : count(terms) {
    while (span * max_blocks < count) span *= 2;
    blocks = count == 0 ? 1 : numerics::ceil_div(count, span);
  }

  [[nodiscard]] __device__ std::int64_t begin() const { return blockIdx.x * span; }
  [[nodiscard]] __device__ std::int64_t end() const {
    return begin() + span < count ? begin() + span : count;
  }

  /// Takes each block's sum. True in the one block that gets the total in its place.
  template <class Join = numerics::Add, class T>
  __device__ __forceinline__ bool finish(T& total) const {
    if (gridDim.x == 1) return true;
    T* const sums = static_cast<T*>(partials);
    if (threadIdx.x == 0) sums[blockIdx.x] = total;
    if (!is_last_block(counter)) return false;
    total = block_tree_sum<T, Join>(0, gridDim.x,
                                    [&](std::int64_t block) { return __ldcg(sums + block); });
    return true;
  }

  template <class Join = numerics::Add, class T, class Term>
  __device__ __forceinline__ bool run(const Term& term, T& total) const {
    total = block_tree_sum<T, Join>(begin(), end(), term);
    return finish<Join>(total);
  }

  std::int64_t count;
  std::int64_t span = std::int64_t{2} * threads * thread_terms;
  std::int64_t blocks;
  void* partials = nullptr;  ///< one for each block; like `counter`, unused by a single block
  unsigned* counter = nullptr;
};

template <class T = float>
GridSum plan_grid_sum(std::int64_t terms, core::Workspace& workspace) {
  GridSum sum(terms);
  if (sum.blocks == 1) return sum;
  sum.partials = workspace.take<T>(sum.blocks);
  if (!workspace.sizing()) sum.counter = stream_of(workspace).counters();
  return sum;
}

}  // namespace dlops::cuda
