#include "dlops/ops/loss.hpp"
#include "core/entry_points.hpp"

namespace dlops {

namespace core {
namespace {

/// The options that all losses have. `terms` is the shape of the unreduced loss.
template <class Loss>
void check_reduction(const Loss& op, const Dims& terms, Checker& checker) {
  checker.enumerator("reduction", op.reduction, Reduction::mean);
  const auto check_shape = [&](const char* field, const auto& view) {
    checker.real(field, view);
    if (op.reduction == Reduction::none) {
      checker.shape(field, view, terms);
    } else {
      checker.one_element(field, view);
    }
  };
  if (checker.output("loss", op.loss, Need::optional)) check_shape("loss", op.loss);
  if (checker.input("grad_loss", op.grad_loss, Need::optional))
    check_shape("grad_loss", op.grad_loss);
  checker.scalar("loss_scale", op.loss_scale, positive);
  if (op.divisor) {
    if (op.reduction != Reduction::mean) checker.fail("divisor", "needs Reduction::mean");
    checker.scalar("divisor", *op.divisor, non_negative);
  }
}

/// The axes of a loss's scores for each class.
struct ClassAxes {
  int class_axis;
  std::int64_t classes;
  Dims rows;
};

ClassAxes check_scores(const char* field, const ConstTensorView& scores, Checker& checker) {
  checker.input(field, scores);
  checker.real(field, scores);
  checker.rank_at_least(field, scores, 1);
  const int class_axis = scores.rank() == 1 ? 0 : 1;
  const std::int64_t classes = scores.size(class_axis);
  if (classes == 0) checker.fail(field, "of shape {} has no classes", to_string(scores.shape()));
  Dims rows;
  for (int axis = 0; axis < scores.rank(); ++axis) {
    if (axis != class_axis) rows.push_back(scores.size(axis));
  }
  return {class_axis, classes, rows};
}

}  // namespace

template <>
void check(const CrossEntropy& op, Checker& checker) {
  const auto [class_axis, classes, rows] = check_scores("logits", op.logits, checker);
  checker.input("target", op.target);
  const bool has_classes = is_integer(op.target.dtype());
  if (op.target.shape() != (has_classes ? rows : op.logits.shape())) {
    checker.fail("target",
                 "is {} of shape {}, but logits of shape {}, whose axis {} has the classes, call "
                 "for i32 or i64 classes of shape {} or for probabilities of their own shape",
                 to_string(op.target.dtype()), to_string(op.target.shape()),
                 to_string(op.logits.shape()), class_axis, to_string(rows));
  }
  if (has_classes && op.grad_target.present()) {
    checker.fail("grad_target", "needs a target of probabilities, not of classes");
  }
  checker.input("class_weight", op.class_weight, {classes}, Need::optional);
  checker.output("grad_logits", op.grad_logits, op.logits.shape(), Need::optional);
  checker.output("grad_target", op.grad_target, op.logits.shape(), Need::optional);
  checker.number("label_smoothing", op.label_smoothing, probability);
  check_reduction(op, rows, checker);
}

template <>
void check(const MseLoss& op, Checker& checker) {
  const Dims& shape = op.input.shape();
  checker.input("input", op.input, shape);
  checker.input("target", op.target, shape);
  checker.output("grad_input", op.grad_input, shape, Need::optional);
  checker.output("grad_target", op.grad_target, shape, Need::optional);
  check_reduction(op, shape, checker);
}

template <>
void check(const NllLoss& op, Checker& checker) {
  const auto [class_axis, classes, rows] = check_scores("input", op.input, checker);
  checker.input("target", op.target);
  if (!is_integer(op.target.dtype()) || op.target.shape() != rows) {
    checker.fail("target",
                 "is {} of shape {}, but input of shape {}, whose axis {} has the classes, calls "
                 "for i32 or i64 classes of shape {}",
                 to_string(op.target.dtype()), to_string(op.target.shape()),
                 to_string(op.input.shape()), class_axis, to_string(rows));
  }
  checker.input("class_weight", op.class_weight, {classes}, Need::optional);
  checker.output("grad_input", op.grad_input, op.input.shape(), Need::optional);
  check_reduction(op, rows, checker);
}

template <>
void check(const BceWithLogits& op, Checker& checker) {
  const Dims& shape = op.logits.shape();
  const auto check_weight = [&](const char* field, const ConstTensorView& view) {
    if (!checker.input(field, view, Need::optional)) return;
    checker.real(field, view);
    checker.broadcasts(field, view, "logits", shape);
  };
  checker.input("logits", op.logits, shape);
  checker.input("target", op.target, shape);
  check_weight("weight", op.weight);
  check_weight("pos_weight", op.pos_weight);
  checker.output("grad_logits", op.grad_logits, shape, Need::optional);
  checker.output("grad_target", op.grad_target, shape, Need::optional);
  check_reduction(op, shape, checker);
}

}  // namespace core

DLOPS_ENTRY_POINTS(CrossEntropy);
DLOPS_ENTRY_POINTS(MseLoss);
DLOPS_ENTRY_POINTS(NllLoss);
DLOPS_ENTRY_POINTS(BceWithLogits);

}  // namespace dlops
