#pragma once

// How a thread reads and writes packed floats of any dtype. It takes two runs of four, each in one
// instruction, and a warp takes `warp_batch` elements in a row.

#include "cuda/batch.cuh"

namespace dlops::cuda {

template <class T>
__host__ __device__ __forceinline__ bool starts_a_quad(numerics::FloatAddress<T> data) {
  return (reinterpret_cast<std::uintptr_t>(data.raw) & ((4 * data.element_bytes()) - 1)) == 0;
}

template <class T>
bool suits_quads(const numerics::Flat<T>& view) {
  return view.map.inner_axes == 0 && view.map.outer_stride == 1 && starts_a_quad(view.data);
}

struct QuadPair {
  static constexpr int gap = warp_batch / 2;

  /// This thread's, among the warp's elements from `warp_first`, which is a multiple of 4.
  static __device__ __forceinline__ QuadPair of(std::int64_t warp_first, std::int64_t end) {
    const std::int64_t first = warp_first + (4 * (thread_index() % warp_threads));
    return {first,
            static_cast<int>(max(min(end - first, std::int64_t{warp_batch}), std::int64_t{0}))};
  }

  static __device__ __forceinline__ QuadPair in_grid(std::int64_t size) {
    return of((grid_thread_index() & -std::int64_t{warp_threads}) * batch_size, size);
  }

  static __device__ __forceinline__ int offset(int i) { return (i / 4 * gap) + (i % 4); }
  [[nodiscard]] __device__ __forceinline__ bool has(int i) const { return offset(i) < left; }

  template <class T>
  [[nodiscard]] __device__ __forceinline__ bool is_whole_in(numerics::FloatAddress<T> data) const {
    return has(batch_size - 1) && starts_a_quad(data);
  }

  std::int64_t first;
  int left;  ///< elements from `first` on, or enough
};

/// The values past the end are +0.
__device__ __forceinline__ BatchValues fetch(numerics::FloatAddress<const numerics::AnyFloat> data,
                                             const QuadPair& quads) {
  BatchValues values;
  numerics::with_float_type(data.dtype, [&](auto zero) {
    using Stored = decltype(zero);
    const Stored* const from = data.as<Stored>() + quads.first;
    if (quads.is_whole_in(data)) {
      const auto front = *reinterpret_cast<const Packet<Stored, 4>*>(from);
      const auto back = *reinterpret_cast<const Packet<Stored, 4>*>(from + QuadPair::gap);
#pragma unroll
      for (int i = 0; i < batch_size; ++i) values.at[i] = i < 4 ? front[i % 4] : back[i % 4];
    } else {
#pragma unroll
      for (int i = 0; i < batch_size; ++i)
        values.at[i] = widen(quads.has(i) ? from[QuadPair::offset(i)] : Stored{});
    }
  });
  return values;
}

/// Writes or adds `value(i)` at each position. It is called for every i.
template <class Value>
__device__ __forceinline__ void put(const numerics::MixedSink& sink, const QuadPair& quads,
                                    const Value& value) {
  Floats<4> halves[2];
#pragma unroll
  for (int i = 0; i < batch_size; ++i) halves[i / 4].at[i % 4] = value(i);
  if (sink.accumulate) {
    const BatchValues old = fetch(sink.data, quads);
#pragma unroll
    for (int i = 0; i < batch_size; ++i) halves[i / 4].at[i % 4] += old.at[i];
  }
  numerics::with_float_type(sink.data.dtype, [&](auto zero) {
    using Stored = decltype(zero);
    Stored* const to = sink.data.as<Stored>() + quads.first;
    if (quads.is_whole_in(sink.data)) {
      *reinterpret_cast<Packet<Stored, 4>*>(to) = packet_of<Stored>(halves[0]);
      *reinterpret_cast<Packet<Stored, 4>*>(to + QuadPair::gap) = packet_of<Stored>(halves[1]);
    } else {
#pragma unroll
      for (int i = 0; i < batch_size; ++i) {
        if (quads.has(i)) to[QuadPair::offset(i)] = round_to<Stored>(halves[i / 4].at[i % 4]);
      }
    }
  });
}

// These two are for a view that `suits_quads`.

__device__ __forceinline__ BatchValues fetch(const numerics::FlatInput& from,
                                             const QuadPair& quads) {
  return fetch(from.data, quads);
}

template <class Value>
__device__ __forceinline__ void put(const numerics::FlatOutput& to, const QuadPair& quads,
                                    const Value& value) {
  put(numerics::MixedSink{to.data, to.accumulate}, quads, value);
}

__device__ __forceinline__ float sum_quad(const float* at) {
  return (at[0] + at[1]) + (at[2] + at[3]);
}

/// The tree of a warp's values. The whole warp calls it.
__device__ __forceinline__ float sum_quad_pairs(const BatchValues& values) {
  float quads[] = {sum_quad(values.at), sum_quad(values.at + 4)};
  return fold_interleaved<numerics::Add>(quads, warp_threads);
}

}  // namespace dlops::cuda
