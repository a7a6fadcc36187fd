#pragma once

// Describes views for kernels that read them in place.

#include <utility>

#include "dlops/core/view.hpp"
#include "numerics/strided.hpp"

namespace dlops::core {

/// That of a layout's axes from `begin` up to `end`.
template <class Position>
numerics::BasicAxisMap<Position> map_of_axes(const Layout& layout, int begin, int end) {
  numerics::BasicAxisMap<Position> map{};
  std::int64_t size = 1;
  for (int axis = end - 1; axis >= begin; --axis) {
    const std::int64_t next_size = layout.shape()[axis];
    const std::int64_t next_stride = layout.strides()[axis];
    if (next_size <= 1) continue;
    if (size == 1) {
      map.outer_stride = next_stride;
    } else if (next_stride != size * map.outer_stride) {
      map.sizes[map.inner_axes] = static_cast<Position>(std::exchange(size, 1));
      map.strides[map.inner_axes++] = std::exchange(map.outer_stride, next_stride);
    }
    size *= next_size;
  }
  return map;
}

/// That of a layout's first `axes` axes.
inline numerics::AxisMap map_of(const Layout& layout, int axes) {
  return map_of_axes<std::uint32_t>(layout, 0, axes);
}

inline numerics::AxisMap map_of(const Layout& layout) {
  return layout.numel() == 0 ? numerics::AxisMap{} : map_of(layout, layout.rank());
}

inline numerics::Integers integers_of(const ConstTensorView& view) {
  return {view.data(), map_of(view), view.dtype() == DType::i64};
}

/// The stride of an axis that is never stepped along could be anything.
inline std::int64_t column_stride_of(const Layout& layout) {
  return layout.size(-1) > 1 ? layout.stride(-1) : 1;
}

}  // namespace dlops::core
