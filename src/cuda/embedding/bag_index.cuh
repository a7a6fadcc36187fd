#pragma once

#include "cuda/embedding/partials.cuh"

namespace dlops::cuda {

/// A bag op's term: its row of `grad_y`, and what multiplies that.
struct alignas(8) BagTerm {
  std::uint32_t bag;
  float factor;
};

/// A BagIndex's `covered`, for so few offsets that each block can check them. The whole block calls
/// it.
__device__ __forceinline__ int find_covered(const numerics::Bags& bags) {
  const int end = end_of(bags);
  bool is_bad = false;
#pragma unroll 4
  for (unsigned index = threadIdx.x; index < bags.offset_count; index += blockDim.x)
    is_bad |= bags.is_bad_offset(index);
  return __syncthreads_or(is_bad ? 1 : 0) != 0 ? 0 : end;
}

/// What the kernels of a bag op know of its bags, once the offsets have been checked.
struct BagIndex {
  int* covered;      ///< the ids that are in a bag: none if an offset is bad
  int* window_bags;  ///< the bag at each 64th position. Null without offsets.
  Tallies paddings;  ///< of each bag. Empty unless a mean needs them.

  BagIndex() = default;
  BagIndex(const numerics::Lookup& lookup, const numerics::Bags& bags, core::Workspace& workspace);

  /// Checks the op's ids and offsets, fills in the above and clears `tallies`.
  void build(const numerics::Lookup& lookup, const numerics::Bags& bags, Tallies tallies,
             const core::IndexNames& names, const core::Workspace& workspace) const;

  [[nodiscard]] static __device__ Run ids_of(const numerics::Bags& bags, int bag) {
    return {static_cast<int>(bags.begin(bag)), static_cast<int>(bags.begin(bag + 1))};
  }

  /// `position` is under `*covered`.
  [[nodiscard]] __device__ int bag_at(const numerics::Bags& bags, int position) const {
    if (window_bags == nullptr) return position / static_cast<int>(bags.length);
    const int* const window = window_bags + (position / row_fan_in);
    return bags.find(position, window[0], window[1]);
  }

  /// Of a bag that is not empty. Where bags outnumber ids, it is found by its first id.
  [[nodiscard]] __device__ unsigned* padding_tally(const numerics::Bags& bags, int bag) const {
    return paddings.words + (bags.count <= bags.ids ? bag : bags.begin(bag));
  }

  [[nodiscard]] __device__ int members(const numerics::Bags& bags, int bag, Run ids) const {
    const int size = ids.end - ids.begin;
    if (paddings.count == 0 || size == 0) return size;
    return size - static_cast<int>(*padding_tally(bags, bag));
  }

  [[nodiscard]] __device__ BagTerm term_of(const numerics::Bags& bags, int bag,
                                           std::uint32_t position) const {
    return {static_cast<std::uint32_t>(bag),
            bags.mode == BagMode::mean
                ? 1.0F / static_cast<float>(members(bags, bag, ids_of(bags, bag)))
                : bags.weight(position)};
  }
};

}  // namespace dlops::cuda
