#include "tuning/lstm_trial.hpp"

#include <cmath>

#include "core/checker.hpp"
#include "dlops/ops/copy.hpp"
#include "dlops/ops/lstm.hpp"
#include "dlops/runtime/tensor.hpp"

namespace dlops::core {

namespace {

/// The saved state is no view of the stand-in, since each kernel has its own format.
struct BothPasses {
  LstmBackward op;
  LstmSaved* saved;
  Math math;
  const OpInterface* of_forward;

  [[nodiscard]] LstmBackward saving() const {
    LstmBackward whole = op;
    whole.forward.saved = saved;
    return whole;
  }
};

const BothPasses& passes_of(const void* op) { return *static_cast<const BothPasses*>(op); }

void check_both(const void* passes, Checker& checker) {
  const LstmBackward& op = passes_of(passes).op;
  passes_of(passes).of_forward->check(&op.forward, checker);
  checker.input("grad_y", op.grad_y);
  checker.output("grad_h0", op.grad_h0, Need::optional);
  checker.output("grad_c0", op.grad_c0, Need::optional);
  checker.output("grad_x", op.grad_x);
  for (std::size_t cell = 0; const LstmGradients& each : op.grad_weights) {
    checker.enter_list("grad_weights", cell++);
    checker.output("weight_ih", each.weight_ih);
    checker.output("weight_hh", each.weight_hh);
    checker.output("bias_ih", each.bias_ih, Need::optional);
    checker.output("bias_hh", each.bias_hh, Need::optional);
    checker.output("weight_hr", each.weight_hr, Need::optional);
  }
  checker.leave_list();
}

const void* keep_both(const void* passes, Keeper& keeper) {
  BothPasses& copy = keeper.keep(passes_of(passes));
  keeper.keep_list(copy.op.forward.weights);
  keeper.keep_list(copy.op.grad_weights);
  return &copy;
}

OpInterface interface_of_both(const OpInterface& forward) {
  OpInterface both = forward;
  both.check = check_both;
  both.keep = keep_both;
  both.refusal = [](const AnyKernel& kernel, const void* op, const Stream& stream) {
    const LstmForward saving = passes_of(op).saving().forward;
    return passes_of(op).of_forward->refusal(kernel, &saving, stream);
  };
  both.scratch_bytes = [](const AnyKernel& kernel, const void* op, const Stream& stream) {
    const LstmForward saving = passes_of(op).saving().forward;
    return passes_of(op).of_forward->scratch_bytes(kernel, &saving, stream);
  };
  both.launch = [](const AnyKernel& kernel, const void* op, const Stream& stream,
                   std::span<std::byte> scratch) {
    const LstmBackward whole = passes_of(op).saving();
    // Else a kernel that saves too little would pass on what the last one left.
    run(stream, Fill{whole.forward.saved->memory, NAN}, {.policy = Policy::Safe});
    kernel.as<LstmForward>().launch(whole.forward, stream, scratch);
    run(stream, whole, {.policy = Policy::Fast, .math = passes_of(op).math});
    whole.forward.saved->format.clear();
  };
  return both;
}

/// The stand-in takes only its layout and alignment.
TensorView packed_like(const ConstTensorView& view) {
  if (!view.present()) return {};
  return {const_cast<void*>(view.data()), view.dtype(), Layout(view.shape()), view.device()};
}

}  // namespace

Call lstm_trial(const Call& call, Keeper& keeper) {
  LstmForward op = *static_cast<const LstmForward*>(call.op);
  if (op.saved == nullptr) return call;
  const Tensor& memory = keeper.keep(Tensor(op.saved->memory.shape(), DType::f32, call.stream));
  op.saved = nullptr;
  auto& gradients = keeper.keep(std::vector<LstmGradients>());
  for (const LstmWeights& each : op.weights)
    gradients.push_back({packed_like(each.weight_ih), packed_like(each.weight_hh),
                         packed_like(each.bias_ih), packed_like(each.bias_hh),
                         packed_like(each.weight_hr)});
  const BothPasses passes{{.forward = op,
                           .grad_y = packed_like(op.y),
                           .grad_x = packed_like(op.x),
                           .grad_weights = gradients,
                           .grad_h0 = packed_like(op.h0),
                           .grad_c0 = packed_like(op.c0)},
                          &keeper.keep(LstmSaved{memory}),
                          call.options.math.value_or(current_math()),
                          &call.type};
  return {keeper.keep(interface_of_both(call.type)), &keeper.keep(passes), call.stream,
          call.options};
}

}  // namespace dlops::core
