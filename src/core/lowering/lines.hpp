#pragma once

// Describes views as flat or as lines. Kernels read those in place, whatever their dtype and
// strides, so a view goes through scratch only if walking it would waste most of each cache line.

#include "core/workspace.hpp"
#include "numerics/lines.hpp"

namespace dlops::core {

/// The axes from the longest stride to the shortest, after those that go nowhere.
Dims memory_order(const Layout& layout);

/// An order of axes with one of them moved to the end.
Dims with_axis_last(const Dims& order, std::int64_t axis);

Layout permuted(const Layout& layout, const Dims& order);

template <class Void>
BasicView<Void> permuted(const BasicView<Void>& view, const Dims& order) {
  if (!view.present()) return view;
  return {view.data(), view.dtype(), permuted(static_cast<const Layout&>(view), order),
          view.device()};
}

inline Gradient permuted(const Gradient& gradient, const Dims& order) {
  return {permuted<void>(gradient, order), gradient.accumulate};
}

/// Whether an axis from `begin` on has the shortest stride of all, and is not the last that moves.
bool is_transposed(const Layout& layout, int begin = 0);

/// The same elements under a shape to which they broadcast.
Layout broadcast(const Layout& layout, const Dims& shape);

/// A view without the checks of its address, which is null while scratch is being sized.
template <class T>
struct Placed {
  numerics::FloatAddress<T> data;
  Layout layout;
  bool accumulate = false;
};

using PlacedInput = Placed<const numerics::AnyFloat>;
using PlacedOutput = Placed<numerics::AnyFloat>;

inline PlacedInput in_place(const ConstTensorView& view) {
  return {{view.data(), view.dtype()}, view};
}

inline PlacedOutput in_place(const Gradient& view) {
  return {{view.data(), view.dtype()}, view, view.accumulate};
}

/// In place, or packed in scratch if it `is_transposed`. An output then needs `write_back`.
PlacedInput upright(const ConstTensorView& view, Workspace& workspace, int begin = 0);
PlacedOutput upright(const Gradient& view, Workspace& workspace);

numerics::WideAxisMap wide_map_of(const Layout& layout, int begin, int end);

template <class T>
numerics::Flat<T> flattened(const Placed<T>& view) {
  return {view.data, wide_map_of(view.layout, 0, view.layout.rank()), view.accumulate};
}

// In these two, the axes before `split` pick a line, and the others run along it.

numerics::LineShape line_shape_of(const Layout& layout, int split);

template <class T>
numerics::Lines<T> lines_of(const Placed<T>& view, int split) {
  return {view.data, wide_map_of(view.layout, 0, split),
          wide_map_of(view.layout, split, view.layout.rank()), view.accumulate};
}

}  // namespace dlops::core
