#include "core/lowering/lstm_pass.hpp"

namespace dlops::core {

namespace {

/// Each layer is one product a direction for all steps' inputs, and then the recurrence.
class ForwardPass : LstmPass {
 public:
  ForwardPass(const LstmForward& op, const Workspace& workspace, const LstmRoutines& routines)
      : LstmPass(op, workspace, routines, length_names<LstmForward>),
        saves_(op.saved != nullptr),
        h0_(initial_state(op.h0, op.hn)),
        c0_(initial_state(op.c0, op.cn)),
        hn_(floats_.packed(op.hn, false)),
        cn_(floats_.packed(op.cn, false)) {}

  void run() {
    const Sequence<float> y = sequence_of(op_.y, false);
    const bool stages_y = y.column_stride != 1;
    // A layer's input has been used up by the time that its output is written, so one is enough.
    Sequence<float> between;
    if (stages_y || sizes_.drops || (sizes_.layers > 1 && !saves_in_place()))
      between = take(sizes_.outputs());

    Matrix<const numerics::AnyFloat> input = first_input();
    for (std::int64_t layer = 0; layer + 1 < sizes_.layers; ++layer) {
      const Sequence<float> output = saves_in_place() ? saved_output(layer) : between;
      run_layer(layer, input, output);
      if (is_compact_) {
        move({.batch = batch_,
              .columns = sizes_.outputs(),
              .from = output,
              .to = saved_output(layer),
              .compact = numerics::RowMove::Compact::to});
      }
      if (sizes_.drops) drop(layer, output.data, between.data);
      input = as_matrix(sizes_.drops ? between : output);
    }
    run_layer(sizes_.layers - 1, input, stages_y ? between : y);
    if (stages_y) move({batch_, sizes_.outputs(), between, y});
    write_back(op_.y, y);
    floats_.write_back(op_.hn, hn_);
    floats_.write_back(op_.cn, cn_);
    floats_.flush();
  }

 private:
  /// Whether products write to, and read from, the saved state.
  [[nodiscard]] bool saves_in_place() const { return saves_ && !is_compact_; }

  /// A state that is updated in place is read from a copy, so that no kernel has to care.
  const float* initial_state(const ConstTensorView& first, const TensorView& last) {
    if (first.present() && first.data() == last.data() && first.numel() > 0)
      return static_cast<const float*>(workspace_.stage(first, DType::f32, true));
    return floats_.packed(first);
  }

  Matrix<const numerics::AnyFloat> first_input() {
    if (const auto x = x_as_matrix()) return *x;
    return as_matrix(staged(sequence_of(op_.x), sizes_.inputs));
  }

  void run_layer(std::int64_t layer, const Matrix<const numerics::AnyFloat>& input,
                 const Sequence<float>& output) {
    const Workspace outer = workspace_;
    auto problem = recurrence<numerics::ForwardRecurrence>();
    problem.saves = saves_;
    for (int direction = 0; direction < sizes_.directions; ++direction) {
      const std::int64_t cell = (layer * sizes_.directions) + direction;
      const LstmWeights& weights = op_.weights[cell];
      const Sequence<float> gates =
          saves_ ? saved(sizes_.saved_gates(cell), sizes_.gates()) : Sequence<float>{};
      const Sequence<float> from_input = saves_in_place() ? gates : take(sizes_.gates());
      problem.directions[direction] = {
          .weight_hh = widened(weights.weight_hh),
          .weight_hr = widened(weights.weight_hr),
          .bias_hh = widened(weights.bias_hh),
          .h0 = state_of(h0_, cell, sizes_.width),
          .c0 = state_of(c0_, cell, sizes_.hidden),
          .from_input = from_input,
          .gates = gates,
          .cells = saves_ ? saved(sizes_.saved_cells(cell), sizes_.hidden)
                          : state_of(workspace_.take<float>(sizes_.samples * sizes_.hidden), 0,
                                     sizes_.hidden),
          .y = part_of(output, direction),
          .hn = state_of(hn_, cell, sizes_.width),
          .cn = state_of(cn_, cell, sizes_.hidden)};
      multiply({.m = sizes_.rows(),
                .n = sizes_.gates(),
                .k = sizes_.inputs_of(layer),
                .a = input,
                .b = matrix_of(weights.weight_ih),
                .out = {.c = as_matrix(from_input), .bias = matrix_of(weights.bias_ih)}});
    }
    floats_.flush();
    if (sizes_.samples > 0) routines_.forward(problem, workspace_);
    workspace_ = outer;
  }

  bool saves_;
  const float* h0_;
  const float* c0_;
  float* hn_;
  float* cn_;
};

}  // namespace

void lower(const LstmForward& op, Workspace workspace, const LstmRoutines& routines) {
  ForwardPass(op, workspace, routines).run();
  if (op.saved == nullptr || workspace.sizing()) return;
  op.saved->format = LstmSaved::portable;
  op.saved->sizes = LstmSizes(op).recorded();
}

}  // namespace dlops::core
