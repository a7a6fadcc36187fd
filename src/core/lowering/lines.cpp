#include <cstdlib>
#include <limits>

#include "core/lowering/lines.hpp"
#include "core/lowering/strided.hpp"

namespace dlops::core {

namespace {

constexpr std::int64_t goes_nowhere = std::numeric_limits<std::int64_t>::max();

std::int64_t distance_along(const Layout& layout, std::int64_t axis) {
  const auto index = static_cast<int>(axis);
  const bool moves = layout.numel() > 0 && layout.size(index) > 1 && layout.stride(index) != 0;
  return moves ? std::abs(layout.stride(index)) : goes_nowhere;
}

}  // namespace

Dims memory_order(const Layout& layout) {
  Dims order = layout.shape();
  for (int axis = 0; axis < layout.rank(); ++axis) {
    int place = axis;
    for (; place > 0 && distance_along(layout, order[place - 1]) < distance_along(layout, axis);
         --place) {
      order[place] = order[place - 1];
    }
    order[place] = axis;
  }
  return order;
}

Dims with_axis_last(const Dims& order, std::int64_t axis) {
  Dims result;
  for (const std::int64_t other : order) {
    if (other != axis) result.push_back(other);
  }
  result.push_back(axis);
  return result;
}

Layout permuted(const Layout& layout, const Dims& order) {
  Dims shape = order;
  Dims strides = order;
  for (int place = 0; place < order.size(); ++place) {
    shape[place] = layout.size(static_cast<int>(order[place]));
    strides[place] = layout.stride(static_cast<int>(order[place]));
  }
  return Layout(shape, strides);
}

bool is_transposed(const Layout& layout, int begin) {
  if (layout.contiguous()) return false;
  int densest = -1;
  int last = -1;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (distance_along(layout, axis) == goes_nowhere) continue;
    if (last < 0 || distance_along(layout, axis) <= distance_along(layout, densest)) densest = axis;
    last = axis;
  }
  return densest >= begin && densest != last;
}

Layout broadcast(const Layout& layout, const Dims& shape) {
  Dims strides = shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int own = axis - (shape.size() - layout.rank());
    strides[axis] = own >= 0 && layout.size(own) > 1 ? layout.stride(own) : 0;
  }
  return Layout(shape, strides);
}

PlacedInput upright(const ConstTensorView& view, Workspace& workspace, int begin) {
  if (!is_transposed(view, begin)) return in_place(view);
  return {{workspace.stage(view, view.dtype(), true), view.dtype()}, Layout(view.shape())};
}

PlacedOutput upright(const Gradient& view, Workspace& workspace) {
  if (!is_transposed(view)) return in_place(view);
  return {workspace.packed(view).data, Layout(view.shape()), view.accumulate};
}

numerics::WideAxisMap wide_map_of(const Layout& layout, int begin, int end) {
  return layout.numel() == 0 ? numerics::WideAxisMap{}
                             : map_of_axes<std::int64_t>(layout, begin, end);
}

numerics::LineShape line_shape_of(const Layout& layout, int split) {
  numerics::LineShape shape{1, 1, 1};
  for (int axis = 0; axis < layout.rank(); ++axis)
    (axis < split ? shape.count : shape.length) *= layout.size(axis);
  const numerics::WideAxisMap starts = wide_map_of(layout, 0, split);
  if (shape.count > 1 &&
      std::abs(starts.stride()) < std::abs(wide_map_of(layout, split, layout.rank()).stride())) {
    shape.adjacent = starts.inner_axes == 0 ? shape.count : starts.sizes[0];
  }
  return shape;
}

}  // namespace dlops::core
