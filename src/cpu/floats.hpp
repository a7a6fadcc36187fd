#pragma once

// The kernels compute on f32, and bring f16 and bf16 there and back a short run at a time.

#include "numerics/floats.hpp"

namespace dlops::cpu {

using Source = numerics::FloatAddress<const numerics::AnyFloat>;
using Destination = numerics::FloatAddress<numerics::AnyFloat>;

/// A run that is worth converting at once, and stays in the first-level cache.
inline constexpr int run_floats = 1024;

using Convert = void (*)(Source from, std::int64_t from_stride, Destination to,
                         std::int64_t to_stride, std::int64_t count);

/// That of the vector target in use. Within one dtype it copies bits.
Convert converter();

inline void convert(Source from, std::int64_t from_stride, Destination to, std::int64_t to_stride,
                    std::int64_t count) {
  converter()(from, from_stride, to, to_stride, count);
}

struct FloatRun {
  const float* data;
  std::int64_t stride;
};

/// A run where it lies if it is f32, and otherwise widened into `buffer`.
inline FloatRun floats_of(Source from, std::int64_t stride, std::int64_t count, float* buffer) {
  if (from.is_f32()) return {from.as(), stride};
  convert(from, stride, buffer, 1, count);
  return {buffer, 1};
}

}  // namespace dlops::cpu
