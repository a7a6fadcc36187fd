#pragma once

// Views of any float dtype and any strides, flat or as many lines of elements.

#include "numerics/strided.hpp"

namespace dlops::numerics {

/// A view's elements in row-major order. `data` is null if it is absent.
template <class T>
struct Flat {
  FloatAddress<T> data;
  WideAxisMap map;
  bool accumulate = false;  ///< for an output
};

using FlatInput = Flat<const AnyFloat>;
using FlatOutput = Flat<AnyFloat>;

/// A line is the elements that an op reduces together.
struct LineShape {
  std::int64_t count;
  std::int64_t length;
  /// How many lines in a row lie closer to each other than a line's elements do; at least 1.
  std::int64_t adjacent;
};

template <class T>
struct Lines {
  FloatAddress<T> data;
  WideAxisMap starts;  ///< of the lines
  WideAxisMap steps;   ///< within a line
  bool accumulate = false;

  [[nodiscard]] DLOPS_SHARED FloatAddress<T> line(std::int64_t index) const {
    return data + starts.offset(index);
  }
};

using InputLines = Lines<const AnyFloat>;
using OutputLines = Lines<AnyFloat>;

constexpr WideAxisMap evenly(std::int64_t stride) { return {stride, 0, {}, {}}; }

}  // namespace dlops::numerics
