#pragma once

#include "core/lowering/lines.hpp"
#include "numerics/activation_problem.hpp"

namespace dlops::core {

template <>
inline std::string_view dtype_refusal(const ActivationForward& op, Floats floats) {
  return unless_among(floats, op.x, op.y);
}

template <>
inline std::string_view dtype_refusal(const ActivationBackward& op, Floats floats) {
  return unless_among(floats, op.x, op.y, op.grad_y, op.grad_x);
}

using Activate = void (*)(const numerics::ActivationProblem&, detail::StreamState&);

/// The elements are taken in the order in which the result's lie.
inline void lower_activation(const ConstTensorView& values, const ConstTensorView& grad_y,
                             const Gradient& result, Activation activation, Workspace workspace,
                             Activate compute) {
  if (!result.present() || result.numel() == 0) return;
  const Dims order = memory_order(result);
  const numerics::ActivationProblem problem{
      result.numel(), flattened(upright(permuted(values, order), workspace)),
      flattened(upright(permuted(grad_y, order), workspace)),
      flattened(in_place(permuted(result, order))), activation};
  if (!workspace.sizing()) compute(problem, workspace.stream());
}

inline void lower(const ActivationForward& op, Workspace workspace, Activate compute) {
  lower_activation(op.x, {}, op.y, op.activation, workspace, compute);
}

inline void lower(const ActivationBackward& op, Workspace workspace, Activate compute) {
  if (op.activation == Activation::none) {
    // The identity's gradient is the identity, and has nothing saved to read.
    lower_activation(op.grad_y, {}, op.grad_x, op.activation, workspace, compute);
  } else {
    lower_activation(numerics::saves_preactivation(op.activation) ? op.x : op.y, op.grad_y,
                     op.grad_x, op.activation, workspace, compute);
  }
}

}  // namespace dlops::core
