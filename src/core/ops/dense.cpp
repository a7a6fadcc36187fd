#include "dlops/ops/dense.hpp"
#include "core/entry_points.hpp"
#include "core/ops/activation_checks.hpp"

namespace dlops {

namespace core {
namespace {

Dims with_last(Dims shape, std::int64_t size) {
  shape[shape.size() - 1] = size;
  return shape;
}

void check_weight_rank(Checker& checker, const Layout& weight) {
  if (weight.rank() != 2) {
    checker.fail("weight", "must have shape [out, in], not {}", to_string(weight.shape()));
  }
}

}  // namespace

template <>
void check(const DenseForward& op, Checker& checker) {
  checker.input("x", op.x);
  checker.real("x", op.x);
  checker.rank_at_least("x", op.x, 1);
  checker.input("weight", op.weight);
  checker.real("weight", op.weight);
  check_weight_rank(checker, op.weight);
  if (op.weight.size(1) != op.x.size(-1)) {
    checker.fail("weight", "of shape {} takes {} inputs, but x of shape {} has {}",
                 to_string(op.weight.shape()), op.weight.size(1), to_string(op.x.shape()),
                 op.x.size(-1));
  }
  const Dims y_shape = with_last(op.x.shape(), op.weight.size(0));
  checker.input("bias", op.bias, {op.weight.size(0)}, Need::optional);
  checker.output("y", op.y, y_shape);
  checker.output("preactivation", op.preactivation, y_shape, Need::optional);
  checker.enumerator("activation", op.activation, Activation::sigmoid);
}

template <>
void check(const DenseBackward& op, Checker& checker) {
  checker.input("grad_y", op.grad_y);
  checker.real("grad_y", op.grad_y);
  checker.rank_at_least("grad_y", op.grad_y, 1);
  check_saved_for_activation(op, "preactivation", op.preactivation, checker);
  checker.needed_for("grad_x", op.grad_x.present(), "weight", op.weight);
  checker.needed_for("grad_weight", op.grad_weight.present(), "x", op.x);

  std::int64_t inputs = 0;
  if (op.weight.present()) {
    check_weight_rank(checker, op.weight);
    inputs = op.weight.size(1);
  } else if (op.x.present()) {
    checker.rank_at_least("x", op.x, 1);
    inputs = op.x.size(-1);
  }
  const std::int64_t outputs = op.grad_y.size(-1);
  const Dims x_shape = with_last(op.grad_y.shape(), inputs);
  checker.input("weight", op.weight, {outputs, inputs}, Need::optional);
  checker.input("x", op.x, x_shape, Need::optional);
  checker.output("grad_x", op.grad_x, x_shape, Need::optional);
  checker.output("grad_weight", op.grad_weight, {outputs, inputs}, Need::optional);
  checker.output("grad_bias", op.grad_bias, {outputs}, Need::optional);
}

template <>
DType factor_dtype(const DenseForward& op) {
  return shared_dtype(op.x.dtype(), op.weight);
}

template <>
DType factor_dtype(const DenseBackward& op) {
  return shared_dtype(op.grad_y.dtype(), op.x, op.weight);
}

}  // namespace core

DLOPS_ENTRY_POINTS(DenseForward);
DLOPS_ENTRY_POINTS(DenseBackward);

}  // namespace dlops
