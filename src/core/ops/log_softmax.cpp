#include "dlops/ops/log_softmax.hpp"
#include "core/entry_points.hpp"

namespace dlops {

namespace core {
namespace {

void check_input_and_axis(const char* field, const ConstTensorView& view, int axis,
                          Checker& checker) {
  checker.input(field, view, view.shape());
  checker.rank_at_least(field, view, 1);
  if (axis < -view.rank() || axis >= view.rank()) {
    checker.fail("axis", "is {}, but must be from {} to {} for {} of shape {}", axis, -view.rank(),
                 view.rank() - 1, field, to_string(view.shape()));
  }
  checker.option("axis", axis < 0 ? axis + view.rank() : axis);
}

}  // namespace

template <>
void check(const LogSoftmaxForward& op, Checker& checker) {
  check_input_and_axis("x", op.x, op.axis, checker);
  checker.output("y", op.y, op.x.shape());
}

template <>
void check(const LogSoftmaxBackward& op, Checker& checker) {
  check_input_and_axis("y", op.y, op.axis, checker);
  checker.input("grad_y", op.grad_y, op.y.shape());
  checker.output("grad_x", op.grad_x, op.y.shape(), Need::optional);
}

}  // namespace core

DLOPS_ENTRY_POINTS(LogSoftmaxForward);
DLOPS_ENTRY_POINTS(LogSoftmaxBackward);

}  // namespace dlops
