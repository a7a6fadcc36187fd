#include "core/lowering/log_softmax.hpp"
#include "core/lowering/lines.hpp"

namespace dlops::core {

namespace {

/// Lines along one axis, in the order in which the result's lie. The result is written in place,
/// and an input that lies across it is turned to match.
class AlongAxis {
 public:
  AlongAxis(const Gradient& result, int axis) : order_(memory_order(result)) {
    const int wanted = axis < 0 ? axis + result.rank() : axis;
    Dims places;
    for (int place = 0; place < order_.size(); ++place) places.push_back(place);
    axis_last_ = with_axis_last(places, std::ranges::find(order_, wanted) - order_.begin());
    result_ = in_place(permuted(result, with_axis_last(order_, wanted)));
  }

  [[nodiscard]] numerics::LineShape shape() const { return line_shape_of(result_.layout, split()); }
  [[nodiscard]] numerics::OutputLines result() const { return lines_of(result_, split()); }

  numerics::InputLines input(const ConstTensorView& view, Workspace& workspace) const {
    PlacedInput placed = upright(permuted(view, order_), workspace);
    placed.layout = permuted(placed.layout, axis_last_);
    return lines_of(placed, split());
  }

 private:
  [[nodiscard]] int split() const { return order_.size() - 1; }

  Dims order_;
  Dims axis_last_;  ///< of the places in `order_`
  PlacedOutput result_;
};

}  // namespace

template <>
std::string_view dtype_refusal(const LogSoftmaxForward& op, Floats floats) {
  return unless_among(floats, op.x, op.y);
}

template <>
std::string_view dtype_refusal(const LogSoftmaxBackward& op, Floats floats) {
  return unless_among(floats, op.y, op.grad_y, op.grad_x);
}

void lower(const LogSoftmaxForward& op, Workspace workspace,
           void (*compute)(const numerics::LogSoftmaxProblem&, Workspace)) {
  if (op.y.numel() == 0) return;
  const AlongAxis lines(op.y, op.axis);
  const numerics::LogSoftmaxProblem problem{lines.shape(), lines.input(op.x, workspace),
                                            lines.result()};
  compute(problem, workspace);
}

void lower(const LogSoftmaxBackward& op, Workspace workspace,
           void (*compute)(const numerics::LogSoftmaxGradient&, Workspace)) {
  if (!op.grad_x.present() || op.grad_x.numel() == 0) return;
  const AlongAxis lines(op.grad_x, op.axis);
  const numerics::LogSoftmaxGradient problem{lines.shape(), lines.input(op.y, workspace),
                                             lines.input(op.grad_y, workspace), lines.result()};
  compute(problem, workspace);
}

}  // namespace dlops::core
