#include "dlops/ops/activation.hpp"
#include "core/entry_points.hpp"
#include "core/ops/activation_checks.hpp"

namespace dlops {

namespace core {

template <>
void check(const ActivationForward& op, Checker& checker) {
  const bool in_place = is_same_view(op.x, op.y);
  if (!in_place) checker.input("x", op.x, op.x.shape());
  checker.output("y", op.y, op.x.shape());
  if (in_place) checker.in_place(op.x, op.y);
  checker.enumerator("activation", op.activation, Activation::sigmoid);
}

template <>
void check(const ActivationBackward& op, Checker& checker) {
  const Dims& shape = op.grad_y.shape();
  checker.input("grad_y", op.grad_y, shape);
  check_saved_for_activation(op, "x", op.x, checker);
  checker.output("grad_x", op.grad_x, shape, Need::optional);
}

}  // namespace core

DLOPS_ENTRY_POINTS(ActivationForward);
DLOPS_ENTRY_POINTS(ActivationBackward);

}  // namespace dlops
