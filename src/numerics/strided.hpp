#pragma once

// Views that kernels read in place, whatever their strides.

#include "dlops/core/layout.hpp"
#include "numerics/floats.hpp"

namespace dlops::numerics {

/// Turns a row-major position into an offset. Axes that can be merged have been, so there is
/// usually only the outer one.
template <class Position>
struct BasicAxisMap {
  std::int64_t outer_stride;
  int inner_axes;
  Position sizes[max_rank - 1];  ///< innermost first
  std::int64_t strides[max_rank - 1];

  [[nodiscard]] DLOPS_SHARED std::int64_t offset(Position position) const {
    std::int64_t inner = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = 0; axis < inner_axes; ++axis) {
      inner += (position % sizes[axis]) * strides[axis];
      position /= sizes[axis];
    }
    return inner + (position * outer_stride);
  }

  /// That of the innermost axis.
  [[nodiscard]] DLOPS_SHARED std::int64_t stride() const {
    return inner_axes == 0 ? outer_stride : strides[0];
  }

  /// Whether `count` positions from `first` on are all one `stride()` apart.
  [[nodiscard]] DLOPS_SHARED bool is_even(Position first, Position count) const {
    return inner_axes == 0 || (first % sizes[0]) + count <= sizes[0];
  }
};

/// For positions under 2³².
using AxisMap = BasicAxisMap<std::uint32_t>;
using WideAxisMap = BasicAxisMap<std::int64_t>;

template <class T>
struct Elements {
  Pointer<T> data;
  AxisMap map;

  DLOPS_SHARED decltype(auto) operator[](std::uint32_t position) const {
    return data[map.offset(position)];
  }
};

/// i32 or i64 elements.
struct Integers {
  const void* data;
  AxisMap map;
  bool wide;

  DLOPS_SHARED std::int64_t operator[](std::uint32_t position) const {
    const std::int64_t offset = map.offset(position);
    return wide ? static_cast<const std::int64_t*>(data)[offset]
                : static_cast<const std::int32_t*>(data)[offset];
  }
};

template <class T>
struct Rows {
  Pointer<T> data;
  std::int64_t row_stride;
  std::int64_t column_stride;

  [[nodiscard]] DLOPS_SHARED Pointer<T> at(std::int64_t row, std::int64_t column) const {
    return data + (row * row_stride) + (column * column_stride);
  }
};

/// Rows that are spread over any number of leading axes.
template <class T>
struct BatchRows {
  Pointer<T> data;
  AxisMap map;
  std::int64_t column_stride;

  [[nodiscard]] DLOPS_SHARED Pointer<T> at(std::uint32_t row, std::int64_t column) const {
    return data + map.offset(row) + (column * column_stride);
  }
};

}  // namespace dlops::numerics
