#pragma once

#include "core/lowering/lines.hpp"
#include "dlops/ops/sum.hpp"
#include "numerics/sum.hpp"

namespace dlops::core {

template <>
inline std::string_view dtype_refusal(const Sum& op, Floats floats) {
  return unless_among(floats, op.x, op.y);
}

/// The summed axes must keep their order. The others are free to take the one in which x lies.
inline void lower(const Sum& op, Workspace workspace,
                  void (*compute)(const numerics::SumProblem&, Workspace)) {
  if (op.y.numel() == 0) return;
  const int left_out = op.x.rank() - op.y.rank();
  const auto is_summed = [&](std::int64_t axis) {
    return axis < left_out || op.y.size(static_cast<int>(axis - left_out)) == 1;
  };
  Dims order;
  Dims y_order;
  for (const std::int64_t axis : memory_order(op.x)) {
    if (is_summed(axis)) continue;
    order.push_back(axis);
    y_order.push_back(axis - left_out);
  }
  const int kept = order.size();
  for (int axis = 0; axis < op.x.rank(); ++axis) {
    if (is_summed(axis)) order.push_back(axis);
  }

  const PlacedInput x = upright(permuted(op.x, order), workspace, kept);
  const numerics::LineShape shape = line_shape_of(x.layout, kept);
  const Scalar terms = op.mean ? static_cast<double>(shape.length) : 1.0;
  compute({shape, lines_of(x, kept), flattened(in_place(permuted(op.y, y_order))),
           op.divisor.value_or(terms)},
          workspace);
}

}  // namespace dlops::core
