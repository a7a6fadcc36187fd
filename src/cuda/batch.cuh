#pragma once

// How a thread reads and writes a view of any dtype and strides. It takes eight elements at a time,
// so that the dtype is looked at once and all their loads are in flight together. Neighbouring
// lanes take neighbouring elements, which is coalesced at any alignment.

#include "cuda/any_float.cuh"
#include "cuda/bands.cuh"
#include "cuda/tree_sum.cuh"
#include "numerics/lines.hpp"

namespace dlops::cuda {

inline constexpr int batch_size = 8;
inline constexpr int warp_batch = warp_threads * batch_size;

template <int Count>
struct ThreadValues {
  template <class Value>
  static __device__ __forceinline__ ThreadValues each(const Value& value) {
    ThreadValues values;
#pragma unroll
    for (int i = 0; i < Count; ++i) values.at[i] = value(i);
    return values;
  }
  static __device__ __forceinline__ ThreadValues all(float value) {
    return each([=](int) { return value; });
  }

  float at[Count];
};

using BatchValues = ThreadValues<batch_size>;

/// A thread's positions.
struct ThreadBatch {
  std::int64_t first;
  int step;
  int count;  ///< from 0 to `batch_size`

  /// Those before `end`. `step` is a power of two.
  static __device__ __forceinline__ ThreadBatch of(std::int64_t first, int step, std::int64_t end) {
    const std::int64_t left = end - first;
    if (left >= batch_size * step) return {first, step, batch_size};
    return {first, step, left <= 0 ? 0 : (static_cast<int>(left) + step - 1) >> (__ffs(step) - 1)};
  }

  /// This thread's part of a flat view, of which each warp of the grid takes `warp_batch` elements.
  static __device__ __forceinline__ ThreadBatch in_grid(std::int64_t size) {
    const int lane = thread_index() % warp_threads;
    return of(((grid_thread_index() - lane) * batch_size) + lane, warp_threads, size);
  }

  [[nodiscard]] __device__ __forceinline__ std::int64_t position(int i) const {
    return first + (i * step);
  }
};

/// Calls `access(element, count)` unless the batch is empty. `element(i)` is a reference in the
/// view's own type, for any i under the batch's `count`.
template <class T, class Access>
__device__ __forceinline__ void with_elements(numerics::FloatAddress<T> data,
                                              const numerics::WideAxisMap& map,
                                              const ThreadBatch& batch, const Access& access) {
  if (map.inner_axes == 0 && batch.count == batch_size) {
    // Nearly every batch. The general way would leave 16-bit views bound by its arithmetic.
    numerics::with_float_type(data.dtype, [&](auto zero) {
      auto* const first = data.template as<decltype(zero)>() + (batch.first * map.outer_stride);
      const std::int64_t stride = batch.step * map.outer_stride;
      access([&](int i) -> auto& { return first[i * stride]; }, batch_size);
    });
    return;
  }
  if (batch.count == 0) return;
  // In bytes, so that the three dtypes' branches share them.
  decltype(data.template as<std::byte>()) addresses[batch_size] = {};
  const auto address_at = [&](std::int64_t position) {
    return (data + map.offset(position)).template as<std::byte>();
  };
  if (map.is_even(batch.first, ((batch.count - 1) * batch.step) + 1)) {
    const std::int64_t stride = batch.step * map.stride() * data.element_bytes();
    addresses[0] = address_at(batch.first);
#pragma unroll
    for (int i = 1; i < batch_size; ++i) addresses[i] = addresses[i - 1] + stride;
  } else {
    // The divisions are too long to unroll. Shifting instead of indexing keeps the addresses in
    // registers.
#pragma unroll 1
    for (int next = batch.count - 1; next >= 0; --next) {
#pragma unroll
      for (int i = batch_size - 1; i > 0; --i) addresses[i] = addresses[i - 1];
      addresses[0] = address_at(batch.position(next));
    }
  }
  numerics::with_float_type(data.dtype, [&](auto zero) {
    using Address = decltype(data.template as<decltype(zero)>());
    access([&](int i) -> auto& { return *reinterpret_cast<Address>(addresses[i]); }, batch.count);
  });
}

/// The values past the batch's end are +0.
__device__ __forceinline__ BatchValues fetch(numerics::FloatAddress<const numerics::AnyFloat> data,
                                             const numerics::WideAxisMap& map,
                                             const ThreadBatch& batch) {
  BatchValues values{};
  with_elements(data, map, batch, [&](const auto& element, int count) {
    std::remove_cvref_t<decltype(element(0))> loaded[batch_size] = {};
#pragma unroll
    for (int i = 0; i < batch_size; ++i) {
      if (i < count) loaded[i] = element(i);
    }
#pragma unroll
    for (int i = 0; i < batch_size; ++i) values.at[i] = widen(loaded[i]);
  });
  return values;
}

/// Writes or adds `value(i)` at each of the batch's positions. It is called for every i.
template <class Value>
__device__ __forceinline__ void put(numerics::FloatAddress<numerics::AnyFloat> data,
                                    const numerics::WideAxisMap& map, bool accumulate,
                                    const ThreadBatch& batch, const Value& value) {
  BatchValues values = BatchValues::each(value);
  if (accumulate) {
    const BatchValues old = fetch(data, map, batch);
#pragma unroll
    for (int i = 0; i < batch_size; ++i) values.at[i] += old.at[i];
  }
  with_elements(data, map, batch, [&](const auto& element, int count) {
    using Stored = std::remove_cvref_t<decltype(element(0))>;
#pragma unroll
    for (int i = 0; i < batch_size; ++i) {
      if (i < count) element(i) = round_to<Stored>(values.at[i]);
    }
  });
}

__device__ __forceinline__ BatchValues fetch(const numerics::FlatInput& from,
                                             const ThreadBatch& batch) {
  return fetch(from.data, from.map, batch);
}

template <class Value>
__device__ __forceinline__ void put(const numerics::FlatOutput& to, const ThreadBatch& batch,
                                    const Value& value) {
  put(to.data, to.map, to.accumulate, batch, value);
}

/// The tree of the values of each `lanes` >= Count neighbouring lanes, where value i of a lane
/// comes after value i - 1 of them all. The whole warp calls it, and each thread gets its team's
/// result.
template <class Join, int Count>
__device__ __forceinline__ float fold_interleaved(float (&values)[Count], int lanes) {
  const Join join;
  // At each of the first levels a lane hands half of its values to its partner, which leaves it a
  // part of value `lane % Count` alone. That takes about one shuffle a value instead of five.
#pragma unroll
  for (int distance = 1; distance < Count; distance *= 2) {
    const bool keeps_odd = (thread_index() & distance) != 0;
#pragma unroll
    for (int pair = 0; pair < Count / (2 * distance); ++pair) {
      const float even = values[2 * pair];
      const float odd = values[(2 * pair) + 1];
      values[pair] = join(keeps_odd ? odd : even,
                          __shfl_xor_sync(whole_warp, keeps_odd ? even : odd, distance));
    }
  }
  float value = values[0];
#pragma unroll
  for (int distance = Count; distance < warp_threads; distance *= 2) {
    if (distance < lanes) value = join(value, __shfl_xor_sync(whole_warp, value, distance));
  }
  return fold_lanes<Join>(value, Count);
}

/// The same for any number of lanes.
template <class Join, int Count>
__device__ __forceinline__ float fold_team(float (&values)[Count], int lanes) {
  if (lanes >= Count) return fold_interleaved<Join>(values, lanes);
#pragma unroll
  for (int distance = 1; distance < Count / 2; distance *= 2) {
    if (distance >= lanes) break;
#pragma unroll
    for (float& value : values) value = Join{}(value, __shfl_xor_sync(whole_warp, value, distance));
  }
#pragma unroll
  for (int count = Count / 2; count > 0; count /= 2) {
#pragma unroll
    for (int pair = 0; pair < count; ++pair)
      values[pair] = Join{}(values[2 * pair], values[(2 * pair) + 1]);
  }
  return values[0];
}

}  // namespace dlops::cuda
