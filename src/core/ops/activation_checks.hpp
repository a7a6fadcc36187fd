#pragma once

#include "core/checker.hpp"
#include "numerics/activation.hpp"

namespace dlops::core {

/// A backward op's `activation`, and what its gradient is computed from: the op's `y`, or the
/// activation's `input`, which the op calls `input_field`.
template <class Op>
void check_saved_for_activation(const Op& op, const char* input_field, const ConstTensorView& input,
                                Checker& checker) {
  checker.enumerator("activation", op.activation, Activation::sigmoid);
  const bool from_input = numerics::saves_preactivation(op.activation);
  checker.needed_for("gelu and gelu_tanh", from_input, input_field, input);
  checker.needed_for("relu, tanh and sigmoid", op.activation != Activation::none && !from_input,
                     "y", op.y);
  checker.input("y", op.y, op.grad_y.shape(), Need::optional);
  checker.input(input_field, input, op.grad_y.shape(), Need::optional);
}

}  // namespace dlops::core
