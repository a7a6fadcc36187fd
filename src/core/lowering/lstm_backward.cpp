#include <algorithm>

#include "core/lowering/lstm_pass.hpp"

namespace dlops::core {

namespace {

using Factor = numerics::Matrix<const numerics::AnyFloat>;

bool wants_any(const LstmGradients& gradients) {
  return gradients.weight_ih.present() || gradients.weight_hh.present() ||
         gradients.bias_ih.present() || gradients.bias_hh.present() ||
         gradients.weight_hr.present();
}

/// From the top layer down: the recurrence gives the gradient of every gate's argument, from which
/// all the rest are products over all steps.
class BackwardPass : LstmPass {
 public:
  BackwardPass(const LstmBackward& op, const Workspace& workspace, const LstmRoutines& routines)
      : LstmPass(op.forward, workspace, routines, length_names<LstmBackward>),
        backward_(op),
        h0_(floats_.packed(op_.h0)),
        c0_(floats_.packed(op_.c0)),
        grad_hn_(floats_.packed(op.grad_hn)),
        grad_cn_(floats_.packed(op.grad_cn)),
        grad_h0_(floats_.packed(op.grad_h0)),
        grad_c0_(floats_.packed(op.grad_c0)) {}

  void run() {
    const std::int64_t lowest = lowest_layer();
    Sequence<const float> grad_output = sequence_of(backward_.grad_y);
    // A layer's recurrence has used up the gradient from above before the next one is written.
    Sequence<float> between;
    if (grad_output.column_stride != 1) {
      grad_output = between = staged(grad_output, sizes_.outputs());
    } else if (sizes_.layers - lowest > 1) {
      between = take(sizes_.outputs());
    }

    for (std::int64_t layer = sizes_.layers - 1; layer >= lowest; --layer) {
      const Workspace outer = workspace_;
      const numerics::BackwardRecurrence problem = recur(layer, grad_output);
      if (!backward_.grad_weights.empty()) weight_gradients(layer, problem);
      if (layer > lowest) {
        input_gradient(layer, problem, between, false);
        if (sizes_.drops) drop(layer - 1, between.data, between.data);
        grad_output = between;
      } else if (backward_.grad_x.present()) {
        x_gradient(problem);
      }
      workspace_ = outer;
    }
    floats_.write_back(backward_.grad_h0, grad_h0_.data);
    floats_.write_back(backward_.grad_c0, grad_c0_.data);
    floats_.flush();
  }

 private:
  /// Below it, no gradient is wanted.
  [[nodiscard]] std::int64_t lowest_layer() const {
    if (backward_.grad_x.present() || backward_.grad_h0.present() || backward_.grad_c0.present())
      return 0;
    const auto list = backward_.grad_weights;
    const auto first = std::ranges::find_if(list, wants_any);
    return first == list.end() ? sizes_.layers : (first - list.begin()) / sizes_.directions;
  }

  [[nodiscard]] Sequence<const float> output_of(std::int64_t layer) {
    if (layer + 1 == sizes_.layers) return sequence_of(op_.y);
    if (!is_compact_) return saved_output(layer);
    const Sequence<float> padded = take(sizes_.outputs());
    move({.batch = batch_,
          .columns = sizes_.outputs(),
          .from = saved_output(layer),
          .to = padded,
          .compact = numerics::RowMove::Compact::from});
    return padded;
  }

  numerics::BackwardRecurrence recur(std::int64_t layer, const Sequence<const float>& grad_output) {
    auto problem = recurrence<numerics::BackwardRecurrence>();
    problem.accumulates_h0 = grad_h0_.accumulate;
    problem.accumulates_c0 = grad_c0_.accumulate;
    for (int direction = 0; direction < sizes_.directions; ++direction) {
      const std::int64_t cell = (layer * sizes_.directions) + direction;
      problem.directions[direction] = {
          .weight_hh = widened(op_.weights[cell].weight_hh),
          .weight_hr = widened(op_.weights[cell].weight_hr),
          .c0 = state_of(c0_, cell, sizes_.hidden),
          .gates = saved(sizes_.saved_gates(cell), sizes_.gates()),
          .cells = saved(sizes_.saved_cells(cell), sizes_.hidden),
          .grad_y = part_of(grad_output, direction),
          .grad_hn = state_of(grad_hn_, cell, sizes_.width),
          .grad_cn = state_of(grad_cn_, cell, sizes_.hidden),
          .grad_gates = take(is_narrow(factors_) ? 0 : sizes_.gates()),
          .narrow_grad_gates = take<std::uint16_t>(is_narrow(factors_) ? sizes_.gates() : 0),
          .unprojected = take(sizes_.projects ? sizes_.hidden : 0),
          .grad_projected = take(sizes_.projects ? sizes_.width : 0),
          .grad_h0 = state_of(grad_h0_.data, cell, sizes_.width),
          .grad_c0 = state_of(grad_c0_.data, cell, sizes_.hidden)};
    }
    floats_.flush();
    if (sizes_.samples > 0) routines_.backward(problem, workspace_);
    return problem;
  }

  /// What a layer was given, with zeros in the padding.
  Factor input_of(std::int64_t layer) {
    if (layer == 0) {
      if (const auto x = x_as_matrix(); x && !op_.lengths.present()) return *x;
      return as_matrix(staged(sequence_of(op_.x), sizes_.inputs));
    }
    if (!sizes_.drops) return as_matrix(output_of(layer - 1));
    const Sequence<float> dropped = take(sizes_.outputs());
    drop(layer - 1, output_of(layer - 1).data, dropped.data);
    return as_matrix(dropped);
  }

  [[nodiscard]] Factor grad_gates_of(const numerics::BackwardDirection& own) const {
    if (!is_narrow(factors_)) return as_matrix(own.grad_gates);
    return {{own.narrow_grad_gates.data, factors_}, sizes_.gates(), 1};
  }

  void weight_gradients(std::int64_t layer, const numerics::BackwardRecurrence& problem) {
    const std::int64_t first_cell = layer * sizes_.directions;
    const auto wanted = backward_.grad_weights.subspan(first_cell, sizes_.directions);
    const Workspace outer = workspace_;
    if (wanted.front().weight_ih.present() || wanted.back().weight_ih.present()) {
      const Factor input = input_of(layer);
      for (int direction = 0; direction < sizes_.directions; ++direction)
        sum_products(wanted[direction].weight_ih, grad_gates_of(problem.directions[direction]),
                     input);
      workspace_ = outer;
    }
    const bool wants_hh = wanted.front().weight_hh.present() || wanted.back().weight_hh.present();
    const Sequence<const float> output = wants_hh ? output_of(layer) : Sequence<const float>{};
    const Workspace with_output = workspace_;
    for (int direction = 0; direction < sizes_.directions; ++direction) {
      const numerics::BackwardDirection& own = problem.directions[direction];
      sum_products(wanted[direction].weight_hr, as_matrix(own.grad_projected),
                   as_matrix(own.unprojected));
      bias_gradients(wanted[direction], grad_gates_of(own));
      if (wanted[direction].weight_hh.present()) {
        sum_products(wanted[direction].weight_hh, grad_gates_of(own),
                     as_matrix(earlier_states(output, first_cell, direction)));
      }
      workspace_ = with_output;
    }
    workspace_ = outer;
  }

  /// The h from which each step started, with zeros in the padding.
  Sequence<const float> earlier_states(const Sequence<const float>& output, std::int64_t first_cell,
                                       int direction) {
    const Sequence<const float> initial = state_of(h0_, first_cell + direction, sizes_.width);
    if (sizes_.steps == 1 && op_.h0.present() && !op_.lengths.present())
      return packed(initial.data, sizes_.width);
    const Sequence<float> earlier = take(sizes_.width);
    move({.batch = batch_,
          .columns = sizes_.width,
          .from = part_of(output, direction),
          .to = earlier,
          .shift = numerics::BackwardRecurrence::earlier(direction),
          .outside = initial});
    return earlier;
  }

  /// gradient[i, j] = Σ left[row, i] * right[row, j]
  void sum_products(const Gradient& gradient, const Factor& left, const Factor& right) {
    if (!gradient.present()) return;
    multiply({.m = gradient.size(0),
              .n = gradient.size(1),
              .k = sizes_.rows(),
              .a = left.transposed(),
              .b = right.transposed(),
              .out = {.c = matrix_of(gradient), .beta = gradient.accumulate ? 1.0F : 0.0F}});
  }

  void bias_gradients(const LstmGradients& wanted, const Factor& grad_gates) {
    if (!wanted.bias_ih.present() && !wanted.bias_hh.present()) return;
    const Gradient& first = wanted.bias_ih;
    const bool sums_in_first =
        first.present() && first.dtype() == DType::f32 && first.stride(0) == 1 && !first.accumulate;
    auto* const sums = sums_in_first ? first.data<float>() : workspace_.take<float>(sizes_.gates());
    floats_.flush();
    routines_.sum_rows({.rows = sizes_.rows(),
                        .columns = sizes_.gates(),
                        .grad_y = grad_gates,
                        .grad_bias = {sums}},
                       workspace_);
    for (const Gradient* bias : {&wanted.bias_ih, &wanted.bias_hh}) {
      if (!bias->present() || (sums_in_first && bias == &first)) continue;
      if (is_narrow(bias->dtype()) && !bias->accumulate) {
        floats_.write_back(*bias, sums);
        continue;
      }
      const Sequence<float> row =
          is_narrow(bias->dtype())
              ? Sequence<float>{floats_.packed(*bias).data}
              : Sequence<float>{.data = bias->data<float>(), .column_stride = bias->stride(0)};
      move({{1, 1}, sizes_.gates(), {sums}, row, bias->accumulate});
      write_back(*bias, row);
    }
  }

  void input_gradient(std::int64_t layer, const numerics::BackwardRecurrence& problem,
                      const Sequence<float>& gradient, bool accumulate) {
    for (int direction = 0; direction < sizes_.directions; ++direction) {
      const LstmWeights& weights = op_.weights[(layer * sizes_.directions) + direction];
      multiply(
          {.m = sizes_.rows(),
           .n = sizes_.inputs_of(layer),
           .k = sizes_.gates(),
           .a = grad_gates_of(problem.directions[direction]),
           .b = matrix_of(weights.weight_ih).transposed(),
           .out = {.c = as_matrix(gradient), .beta = accumulate || direction > 0 ? 1.0F : 0.0F}});
    }
  }

  void x_gradient(const numerics::BackwardRecurrence& problem) {
    const bool accumulate = backward_.grad_x.accumulate;
    const Sequence<float> grad_x = sequence_of(backward_.grad_x, accumulate);
    // The two directions are added to each other before they are added to an old value.
    if (is_matrix(grad_x) && !(accumulate && op_.bidirectional)) {
      input_gradient(0, problem, grad_x, accumulate);
    } else {
      const Sequence<float> whole = take(sizes_.inputs);
      input_gradient(0, problem, whole, false);
      move({{sizes_.steps, sizes_.samples}, sizes_.inputs, whole, grad_x, accumulate});
    }
    write_back(backward_.grad_x, grad_x);
  }

  const LstmBackward& backward_;
  const float* h0_;
  const float* c0_;
  const float* grad_hn_;
  const float* grad_cn_;
  numerics::GradientSink grad_h0_;
  numerics::GradientSink grad_c0_;
};

}  // namespace

void lower(const LstmBackward& op, Workspace workspace, const LstmRoutines& routines) {
  BackwardPass(op, workspace, routines).run();
}

}  // namespace dlops::core
