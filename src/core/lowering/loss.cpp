#include "core/lowering/loss.hpp"
#include "core/lowering/lines.hpp"

namespace dlops::core {

namespace {

template <class Loss>
numerics::LossReduction reduction_of(const Loss& op, std::int64_t terms, Workspace& workspace) {
  const Scalar count = op.reduction == Reduction::mean ? static_cast<double>(terms) : 1.0;
  return {.loss = workspace.packed_floats(op.loss, false),
          .grad_loss = workspace.packed_floats(op.grad_loss),
          .divisor = op.divisor.value_or(count),
          .loss_scale = op.loss_scale,
          .reduces = op.reduction != Reduction::none};
}

/// [N, C, d1, ...] as [N, d1, ..., C].
template <class Void>
BasicView<Void> classes_last(BasicView<Void> view) {
  for (int axis = 1; axis + 1 < view.rank(); ++axis) view = view.transpose(axis, axis + 1);
  return view;
}

Gradient classes_last(const Gradient& gradient) {
  return {classes_last<void>(gradient), gradient.accumulate};
}

/// `scores` has its classes last.
template <class Loss>
numerics::ClassTargets targets_of(const Loss& op, const Layout& scores, Workspace& workspace) {
  const std::int64_t classes = scores.size(-1);
  const std::int64_t rows = scores.numel() / classes;
  const bool has_labels = is_integer(op.target.dtype());
  return {.rows = rows,
          .classes = classes,
          .labels = has_labels ? workspace.packed<void>(op.target) : nullptr,
          .class_weight = workspace.packed<float>(op.class_weight),
          .reduction = reduction_of(op, rows, workspace),
          .ignore_index = op.ignore_index,
          .has_labels = has_labels,
          .wide_labels = op.target.dtype() == DType::i64,
          .divides_by_weights = has_labels && op.reduction == Reduction::mean && !op.divisor};
}

}  // namespace

template <>
std::string_view dtype_refusal(const CrossEntropy& op, Floats floats) {
  return first_reason(is_integer(op.target.dtype()) ? "" : unless_among(floats, op.target),
                      unless_among(floats, op.logits, op.loss, op.grad_logits, op.class_weight,
                                   op.grad_loss, op.grad_target));
}

template <>
std::string_view dtype_refusal(const MseLoss& op, Floats floats) {
  return unless_among(floats, op.input, op.target, op.loss, op.grad_input, op.grad_loss,
                      op.grad_target);
}

template <>
std::string_view dtype_refusal(const NllLoss& op, Floats floats) {
  return unless_among(floats, op.input, op.loss, op.grad_input, op.class_weight, op.grad_loss);
}

template <>
std::string_view dtype_refusal(const BceWithLogits& op, Floats floats) {
  return unless_among(floats, op.logits, op.target, op.loss, op.grad_logits, op.weight,
                      op.pos_weight, op.grad_loss, op.grad_target);
}

void lower(const CrossEntropy& op, Workspace workspace,
           void (*compute)(const numerics::CrossEntropyProblem&, Workspace)) {
  const ConstTensorView logits = classes_last(op.logits);
  const Gradient grad_logits = classes_last(op.grad_logits);
  const Gradient grad_target = classes_last(op.grad_target);
  const numerics::ClassTargets targets = targets_of(op, logits, workspace);
  const numerics::CrossEntropyProblem problem{
      targets,
      workspace.packed_floats(logits),
      workspace.packed_floats(targets.has_labels ? ConstTensorView{} : classes_last(op.target)),
      workspace.packed_floats(grad_logits),
      workspace.packed_floats(grad_target),
      static_cast<float>(1 - op.label_smoothing),
      static_cast<float>(op.label_smoothing / static_cast<double>(targets.classes))};
  compute(problem, workspace);
  workspace.write_back(op.loss, problem.reduction.loss.raw);
  workspace.write_back(grad_logits, problem.grad_logits.data.raw);
  workspace.write_back(grad_target, problem.grad_target.data.raw);
}

void lower(const NllLoss& op, Workspace workspace,
           void (*compute)(const numerics::NllProblem&, Workspace)) {
  const ConstTensorView input = classes_last(op.input);
  const int split = input.rank() - 1;
  const numerics::ClassTargets targets = targets_of(op, input, workspace);
  numerics::NllProblem problem{targets, lines_of(in_place(input), split), {}, {targets.rows, 0, 1}};
  if (op.grad_input.present()) {
    const Gradient grad_input = classes_last(op.grad_input);
    problem.grad_input = lines_of(in_place(grad_input), split);
    problem.gradient_shape = line_shape_of(grad_input, split);
  }
  compute(problem, workspace);
  workspace.write_back(op.loss, targets.reduction.loss.raw);
}

void lower(const MseLoss& op, Workspace workspace,
           void (*compute)(const numerics::MseProblem&, Workspace)) {
  const numerics::MseProblem problem{.size = op.input.numel(),
                                     .input = workspace.packed_floats(op.input),
                                     .target = workspace.packed_floats(op.target),
                                     .grad_input = workspace.packed_floats(op.grad_input),
                                     .grad_target = workspace.packed_floats(op.grad_target),
                                     .reduction = reduction_of(op, op.input.numel(), workspace)};
  compute(problem, workspace);
  workspace.write_back(op.loss, problem.reduction.loss.raw);
  workspace.write_back(op.grad_input, problem.grad_input.data.raw);
  workspace.write_back(op.grad_target, problem.grad_target.data.raw);
}

void lower(const BceWithLogits& op, Workspace workspace,
           void (*compute)(const numerics::BceProblem&, Workspace)) {
  const auto input = [&](const ConstTensorView& view) {
    PlacedInput placed = upright(view, workspace);
    if (view.present() && view.shape() != op.logits.shape())
      placed.layout = broadcast(placed.layout, op.logits.shape());
    return flattened(placed);
  };
  const numerics::BceProblem problem{.size = op.logits.numel(),
                                     .logits = input(op.logits),
                                     .target = input(op.target),
                                     .weight = input(op.weight),
                                     .pos_weight = input(op.pos_weight),
                                     .grad_logits = flattened(upright(op.grad_logits, workspace)),
                                     .grad_target = flattened(upright(op.grad_target, workspace)),
                                     .reduction = reduction_of(op, op.logits.numel(), workspace)};
  compute(problem, workspace);
  workspace.write_back(op.loss, problem.reduction.loss.raw);
  workspace.write_back(op.grad_logits, problem.grad_logits.data.raw);
  workspace.write_back(op.grad_target, problem.grad_target.data.raw);
}

}  // namespace dlops::core
