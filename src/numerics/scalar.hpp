#pragma once

#include "dlops/core/scalar.hpp"
#include "numerics/floats.hpp"

namespace dlops::numerics {

/// Call these on the device that holds the view.
DLOPS_SHARED double read(const Scalar& scalar) {
  if (!scalar.is_view()) return scalar.value();
  return scalar.dtype() == DType::f32 ? *static_cast<const float*>(scalar.data())
                                      : *static_cast<const double*>(scalar.data());
}

DLOPS_SHARED std::int64_t read(const Counter& counter) {
  if (!counter.is_view()) return counter.value();
  return counter.dtype() == DType::i32 ? *static_cast<const std::int32_t*>(counter.data())
                                       : *static_cast<const std::int64_t*>(counter.data());
}

/// A packed gradient that is overwritten or added to. `data` is null if it is not wanted.
struct GradientSink {
  float* data = nullptr;
  bool accumulate = false;

  DLOPS_SHARED void put(std::int64_t index, float value) const {
    data[index] = accumulate ? data[index] + value : value;
  }
};

/// The same in any float dtype.
struct MixedSink {
  FloatAddress<AnyFloat> data{};
  bool accumulate = false;

  DLOPS_SHARED MixedSink operator+(std::int64_t count) const { return {data + count, accumulate}; }
};

}  // namespace dlops::numerics
