#include "cuda/lstm/cudnn/passes.hpp"

#include <algorithm>

#include "cuda/lstm/lstm.hpp"

namespace dlops::cuda::cudnn {

namespace {

using numerics::gate_count;

/// What cuDNN can use where it lies.
bool is_ready(const ConstTensorView& view) {
  return view.present() && view.contiguous() &&
         reinterpret_cast<std::uintptr_t>(view.data()) % core::scratch_alignment == 0;
}

template <class Void>
auto rows_of(const BasicView<Void>& view) {
  const auto stride = [&](int axis) { return -axis <= view.rank() ? view.stride(axis) : 0; };
  using T = std::remove_pointer_t<decltype(view.template data<float>())>;
  return numerics::Sequence<T>{view.template data<float>(), stride(-3), stride(-2), stride(-1)};
}

class Pass {
 public:
  Pass(const LstmForward& op, const Plan& plan, const core::Workspace& workspace)
      : op_(op), sizes_(op), plan_(plan), workspace_(workspace), stream_(stream_of(workspace)) {
    if (!workspace.sizing()) calls_.emplace(handle_of(stream_), *plan.network, sizes_);
    // The states are always copied, since they may be updated in place.
    arrays_.h0 = copy_of(op.h0, h_shape_);
    arrays_.c0 = copy_of(op.c0, c_shape_);
    arrays_.weights = take_bytes(plan.space.weights);
    for_each_weight(op.weights, arrays_.weights,
                    [&](const ConstTensorView& ours, const TensorView& its) { move(ours, its); });
  }

  void forward() {
    const bool saves = op_.saved != nullptr;
    const TensorView y = by_step(op_.y);
    const TensorView reserve = saves ? saved_reserve() : TensorView{};
    arrays_.x = input(by_step(op_.x), x_shape_);
    arrays_.y = output(y, y_shape_);
    arrays_.hn = output(op_.hn, h_shape_);
    arrays_.cn = output(op_.cn, c_shape_);
    arrays_.work = take_bytes(saves ? plan_.space.training_work : plan_.space.inference_work);
    arrays_.reserve = saves ? output(reserve, reserve.shape()) : nullptr;
    if (!calls_) return;
    calls_->forward(arrays_);
    deliver(arrays_.y, y);
    deliver(arrays_.hn, op_.hn);
    deliver(arrays_.cn, op_.cn);
    deliver(static_cast<float*>(arrays_.reserve), reserve);
  }

  void backward(const LstmBackward& op) {
    const Gradient grad_x{by_step<void>(op.grad_x), op.grad_x.accumulate};
    arrays_.x = input(by_step(op_.x), x_shape_);
    arrays_.y = const_cast<float*>(input(by_step(op_.y), y_shape_));
    arrays_.grad_y = input(by_step(op.grad_y), y_shape_);
    arrays_.grad_hn = input(op.grad_hn, h_shape_);
    arrays_.grad_cn = input(op.grad_cn, c_shape_);
    arrays_.grad_x = output(grad_x, x_shape_);
    arrays_.grad_h0 = output(op.grad_h0, h_shape_);
    arrays_.grad_c0 = output(op.grad_c0, c_shape_);
    arrays_.work = take_bytes(plan_.space.training_work);
    // cuDNN writes to it, and the saved state has to stay as it is.
    arrays_.reserve = copy_of(saved_reserve(), saved_reserve().shape());
    if (!op.grad_weights.empty()) arrays_.grad_weights = copy_of({}, {floats(plan_.space.weights)});
    if (!calls_) return;
    calls_->backward_data(arrays_);
    deliver(arrays_.grad_x, grad_x);
    deliver(arrays_.grad_h0, op.grad_h0);
    deliver(arrays_.grad_c0, op.grad_c0);
    if (op.grad_weights.empty()) return;
    calls_->backward_weights(arrays_);
    for_each_weight(op.grad_weights, arrays_.grad_weights,
                    [&](const Gradient& ours, const TensorView& its) { move(its, ours); });
  }

 private:
  static std::int64_t floats(std::size_t bytes) {
    return numerics::ceil_div(static_cast<std::int64_t>(bytes), sizeof(float));
  }
  void* take_bytes(std::size_t bytes) { return workspace_.take<float>(floats(bytes)); }

  template <class Void>
  [[nodiscard]] BasicView<Void> by_step(const BasicView<Void>& view) const {
    return op_.batch_first && view.present() ? view.transpose(0, 1) : view;
  }
  [[nodiscard]] TensorView saved_reserve() const {
    const TensorView& memory = op_.saved->memory;
    return memory.reshape({memory.numel()}).slice(0, 0, floats(plan_.space.reserve));
  }
  [[nodiscard]] TensorView view_of(float* packed, const Dims& shape) const {
    return {packed, shape, stream_.device};
  }

  /// An absent source gives zeros, and an absent target gets nothing.
  void move(const ConstTensorView& from, const Gradient& to) const {
    if (!to.present()) return;
    const auto size = [&](int axis) { return -axis <= to.rank() ? to.size(axis) : 1; };
    move_rows({{size(-3), size(-2)}, size(-1), rows_of(from), rows_of<void>(to), to.accumulate},
              stream_);
  }

  float* copy_of(const ConstTensorView& view, const Dims& shape) {
    auto* const copy = workspace_.take<float>(Layout(shape).numel());
    if (calls_) move(view, view_of(copy, shape));
    return copy;
  }
  const float* input(const ConstTensorView& view, const Dims& shape) {
    return is_ready(view) ? view.data<float>() : copy_of(view, shape);
  }
  float* output(const Gradient& view, const Dims& shape) {
    return is_ready(view) && !view.accumulate ? view.data<float>()
                                              : workspace_.take<float>(Layout(shape).numel());
  }
  void deliver(float* result, const Gradient& to) const {
    if (to.present() && result != to.data()) move(view_of(result, to.shape()), to);
  }

  /// Calls `visit(ours, its)` for each gate's weights and bias, and for each projection.
  template <class Weights, class Visit>
  void for_each_weight(std::span<const Weights> list, void* space, const Visit& visit) const {
    for (int cell = 0; calls_ && cell < sizes_.cells(); ++cell) {
      const Weights& each = list[cell];
      for (int id = 0; id < 2 * gate_count; ++id) {
        const bool of_input = id < gate_count;
        const std::int64_t top = id % gate_count * sizes_.hidden;
        const auto gate_of = [&](const auto& all) {
          return all.present() ? all.slice(0, top, top + sizes_.hidden) : all;
        };
        const auto [matrix, bias] = calls_->place_in(space, cell, id);
        const std::int64_t columns =
            of_input ? sizes_.inputs_of(cell / sizes_.directions) : sizes_.width;
        visit(gate_of(of_input ? each.weight_ih : each.weight_hh),
              view_of(matrix, {sizes_.hidden, columns}));
        visit(gate_of(of_input ? each.bias_ih : each.bias_hh), view_of(bias, {sizes_.hidden}));
      }
      if (!sizes_.projects) continue;
      visit(each.weight_hr, view_of(calls_->place_in(space, cell, 2 * gate_count).matrix,
                                    {sizes_.width, sizes_.hidden}));
    }
  }

  const RelaxedCapture relaxed_;
  const LstmForward& op_;
  const core::LstmSizes sizes_;
  const Dims x_shape_{sizes_.steps, sizes_.samples, sizes_.inputs};
  const Dims y_shape_{sizes_.steps, sizes_.samples, sizes_.outputs()};
  const Dims h_shape_{sizes_.cells(), sizes_.samples, sizes_.width};
  const Dims c_shape_{sizes_.cells(), sizes_.samples, sizes_.hidden};
  const Plan& plan_;
  core::Workspace workspace_;
  CudaStream& stream_;
  std::optional<Calls> calls_;  ///< empty while sizing
  Arrays arrays_{};
};

}  // namespace

void run_pass(const LstmForward& op, const Plan& plan, core::Workspace workspace) {
  Pass(op, plan, workspace).forward();
}

void run_pass(const LstmBackward& op, const Plan& plan, core::Workspace workspace) {
  Pass(op.forward, plan, workspace).backward(op);
}

}  // namespace dlops::cuda::cudnn
