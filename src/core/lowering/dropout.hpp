#pragma once

#include "core/workspace.hpp"
#include "dlops/ops/dropout.hpp"
#include "numerics/dropout.hpp"

namespace dlops::core {

inline numerics::DropoutShape dropout_shape(const Dropout& op) {
  numerics::DropoutShape shape{.step_first = op.axes == DropoutAxes::step_sample};
  int axis = 0;
  if (shape.step_first) shape.steps = op.x.size(axis++);
  if (op.x.rank() > 0) shape.samples = op.x.size(axis++);
  if (op.axes == DropoutAxes::sample_step) shape.steps = op.x.size(axis++);
  for (; axis < op.x.rank(); ++axis) shape.features *= op.x.size(axis);
  return shape;
}

template <>
inline std::string_view dtype_refusal(const Dropout& op, Floats floats) {
  return unless_among(floats, op.x, op.y);
}

inline void lower(const Dropout& op, Workspace workspace,
                  void (*compute)(const numerics::DropoutProblem&, detail::StreamState&)) {
  const numerics::DropoutProblem problem{dropout_shape(op),
                                         workspace.packed_floats(op.x),
                                         workspace.packed_floats(op.y),
                                         op.p,
                                         op.key,
                                         op.first_sample,
                                         op.first_step};
  if (workspace.sizing() || op.x.numel() == 0) return;
  compute(problem, workspace.stream());
  workspace.write_back(op.y, problem.y.data.raw);
}

}  // namespace dlops::core
