#include "dlops/ops/lstm.hpp"
#include "core/entry_points.hpp"
#include "core/lowering/lstm_sizes.hpp"
#include "core/ops/dropout_checks.hpp"
#include "core/ops/table_checks.hpp"
#include "tuning/lstm_trial.hpp"

namespace dlops {

namespace core {
namespace {

constexpr std::int64_t max_state_size = 1 << 20;
constexpr std::int64_t max_samples = 1 << 30;

/// Checks what the sizes are read from.
LstmSizes checked_sizes(const LstmForward& op, Checker& checker) {
  checker.needed_for("an LSTM", true, "x", op.x);
  if (op.x.rank() != 3) {
    checker.fail("x", "must have shape [{}, in], not {}",
                 op.batch_first ? "batch, steps" : "steps, batch", to_string(op.x.shape()));
  }
  if (op.weights.empty()) checker.fail("weights", "must hold at least one layer");
  if (op.bidirectional && op.weights.size() % 2 != 0) {
    checker.fail("weights", "holds {}, but a bidirectional LSTM needs two for each layer",
                 op.weights.size());
  }
  checker.enter_list("weights", 0);
  const ConstTensorView& first = op.weights[0].weight_hh;
  checker.needed_for("an LSTM", true, "weight_hh", first);
  if (first.rank() != 2 || first.numel() == 0 || first.size(0) % numerics::gate_count != 0) {
    checker.fail("weight_hh", "must have shape [4 * hidden, width], with neither 0, not {}",
                 to_string(first.shape()));
  }
  const LstmSizes sizes(op);
  if (!sizes.projects && sizes.width != sizes.hidden) {
    checker.fail("weight_hh", "has shape {}, but without weight_hr it must be [{}, {}]",
                 to_string(first.shape()), sizes.gates(), sizes.hidden);
  }
  if (std::max(sizes.hidden, sizes.width) > max_state_size) {
    checker.fail("weight_hh", "has shape {}, but the limit of a state's size is {}",
                 to_string(first.shape()), max_state_size);
  }
  checker.leave_list();
  if (sizes.samples > max_samples)
    checker.fail("x", "has a batch of {}, but the limit is {}", sizes.samples, max_samples);
  checker.counter("max_total_length", op.max_total_length.value_or(0));
  // In double, since the product may pass any integer.
  const double elements = static_cast<double>(std::max<std::int64_t>(sizes.steps, 1)) *
                          static_cast<double>(sizes.samples) * static_cast<double>(sizes.cells()) *
                          static_cast<double>(sizes.gates() + sizes.hidden + sizes.width);
  if (elements > static_cast<double>(max_elements)) {
    checker.fail("x", "has shape {}, for which the gates and states would pass the limit of 2^48",
                 to_string(op.x.shape()));
  }
  return sizes;
}

struct Shapes {
  Shapes(const LstmForward& op, const LstmSizes& sizes)
      : y{op.x.size(0), op.x.size(1), sizes.outputs()},
        h{sizes.cells(), sizes.samples, sizes.width},
        c{sizes.cells(), sizes.samples, sizes.hidden} {}

  Dims y, h, c;
};

/// Calls `visit(field, view, shape, need)` for each view of a list of weights or their gradients.
template <class Weights, class Visit>
void check_each(const char* name, std::span<const Weights> list, const LstmSizes& sizes,
                Checker& checker, const Visit& visit) {
  for (std::int64_t cell = 0; cell < std::ssize(list); ++cell) {
    checker.enter_list(name, cell);
    const Weights& each = list[cell];
    visit("weight_ih", each.weight_ih, {sizes.gates(), sizes.inputs_of(cell / sizes.directions)},
          Need::required);
    visit("weight_hh", each.weight_hh, {sizes.gates(), sizes.width}, Need::required);
    visit("bias_ih", each.bias_ih, {sizes.gates()}, Need::optional);
    visit("bias_hh", each.bias_hh, {sizes.gates()}, Need::optional);
    if (sizes.projects) {
      visit("weight_hr", each.weight_hr, {sizes.width, sizes.hidden}, Need::required);
    } else if (each.weight_hr.present()) {
      checker.fail("weight_hr", "is given, but weights[0] has no projection");
    }
  }
  checker.leave_list();
}

/// What both passes read alike.
void check_inputs(const LstmForward& op, const LstmSizes& sizes, Checker& checker) {
  checker.input("x", op.x, op.x.shape());
  check_each("weights", op.weights, sizes, checker,
             [&](const char* field, const ConstTensorView& view, const Dims& shape, Need need) {
               checker.input(field, view, shape, need);
             });
  if (check_indices("lengths", op.lengths, checker, Need::optional))
    checker.shape("lengths", op.lengths, {sizes.samples});
  checker.needed_for("max_total_length", op.max_total_length.has_value(), "lengths", op.lengths);
  checker.scalar("dropout", op.dropout, probability);
  checker.option("bidirectional", op.bidirectional);
  checker.option("batch_first", op.batch_first);
  check_mask_origin(op, sizes.drops ? sizes.steps : 0, checker);
}

void check_saved_memory(const TensorView& memory, const LstmSizes& sizes, Checker& checker) {
  if (sizes.is_compact()) checker.incidental_size(memory);
  if (memory.dtype() != DType::f32)
    checker.fail("saved.memory", "must be f32, not {}", to_string(memory.dtype()));
  if (!memory.contiguous()) {
    checker.fail("saved.memory", "must be contiguous, but has shape {} and strides {}",
                 to_string(memory.shape()), to_string(memory.strides()));
  }
  if (memory.numel() < sizes.saved_size()) {
    checker.fail("saved.memory", "has {} elements, but saved_size is {}", memory.numel(),
                 sizes.saved_size());
  }
}

}  // namespace

template <>
void check(const LstmForward& op, Checker& checker) {
  const LstmSizes sizes = checked_sizes(op, checker);
  const Shapes shapes(op, sizes);
  check_inputs(op, sizes, checker);
  checker.output("y", op.y, shapes.y);
  const bool saves = op.saved != nullptr;
  const auto check_state = [&](const char* initial_field, const ConstTensorView& initial,
                               const char* final_field, const TensorView& final,
                               const Dims& shape) {
    checker.output(final_field, final, shape, Need::optional);
    if (!saves && is_same_view(initial, final)) {
      checker.in_place(initial, final);
    } else {
      checker.input(initial_field, initial, shape, Need::optional);
    }
  };
  check_state("h0", op.h0, "hn", op.hn, shapes.h);
  check_state("c0", op.c0, "cn", op.cn, shapes.c);
  if (!saves) return;
  checker.output("saved.memory", op.saved->memory);
  check_saved_memory(op.saved->memory, sizes, checker);
}

template <>
void check(const LstmBackward& op, Checker& checker) {
  const LstmForward& forward = op.forward;
  const LstmSizes sizes = checked_sizes(forward, checker);
  const Shapes shapes(forward, sizes);
  check_inputs(forward, sizes, checker);
  checker.input("y", forward.y, shapes.y);
  checker.input("h0", forward.h0, shapes.h, Need::optional);
  checker.input("c0", forward.c0, shapes.c, Need::optional);

  if (forward.saved == nullptr) checker.fail("saved", "is null, as it is for inference");
  const LstmSaved& saved = *forward.saved;
  if (saved.format.empty()) checker.fail("saved", "has not been written by an LstmForward");
  if (saved.format == LstmSaved::portable && saved.sizes != sizes.recorded()) {
    checker.fail("saved",
                 "was written for [steps, batch, in, hidden, projection, layers, directions, "
                 "saved rows] = {}, not {}",
                 to_string(saved.sizes), to_string(sizes.recorded()));
  }
  checker.input("saved.memory", saved.memory);
  check_saved_memory(saved.memory, sizes, checker);

  checker.input("grad_y", op.grad_y, shapes.y, Need::optional);
  checker.input("grad_hn", op.grad_hn, shapes.h, Need::optional);
  checker.input("grad_cn", op.grad_cn, shapes.c, Need::optional);
  checker.output("grad_x", op.grad_x, forward.x.shape(), Need::optional);
  checker.output("grad_h0", op.grad_h0, shapes.h, Need::optional);
  checker.output("grad_c0", op.grad_c0, shapes.c, Need::optional);
  if (!op.grad_weights.empty() && op.grad_weights.size() != forward.weights.size()) {
    checker.fail("grad_weights", "holds {}, but weights holds {}", op.grad_weights.size(),
                 forward.weights.size());
  }
  check_each("grad_weights", op.grad_weights, sizes, checker,
             [&](const char* field, const Gradient& view, const Dims& shape, Need) {
               checker.output(field, view, shape, Need::optional);
             });
}

template <>
void keep_referents(LstmForward& op, Keeper& keeper) {
  keeper.keep_list(op.weights);
  if (op.saved == nullptr) return;
  // What the kernel would have done, so that a backward pass can be recorded next.
  op.saved->format = LstmSaved::portable;
  op.saved->sizes = LstmSizes(op).recorded();
  op.saved = &keeper.keep(*op.saved);
  keeper.shared(op.saved->memory.data()) = op.saved;
}

template <>
void keep_referents(LstmBackward& op, Keeper& keeper) {
  keeper.keep_list(op.forward.weights);
  keeper.keep_list(op.grad_weights);
  auto* const of_forward = static_cast<LstmSaved*>(keeper.shared(op.forward.saved->memory.data()));
  const bool follows_it = of_forward != nullptr && of_forward->sizes == op.forward.saved->sizes;
  op.forward.saved = follows_it ? of_forward : &keeper.keep(*op.forward.saved);
}

template <>
bool follows_earlier_kernel(const LstmBackward& op) {
  return op.forward.saved->format != LstmSaved::portable;
}

// A stand-in could not make up the state of any other format.
template <>
bool can_be_timed(const LstmBackward& op) {
  return op.forward.saved->format == LstmSaved::portable;
}

template <>
Call trial_of<LstmForward>(const Call& call, Keeper& keeper) {
  return lstm_trial(call, keeper);
}

template <>
DType factor_dtype(const LstmForward& op) {
  DType shared = shared_dtype(op.x.dtype(), op.y);
  for (const LstmWeights& each : op.weights)
    shared = shared_dtype(shared, each.weight_ih, each.weight_hh, each.weight_hr);
  return shared;
}

template <>
DType factor_dtype(const LstmBackward& op) {
  return factor_dtype(op.forward);
}

}  // namespace core

DLOPS_ENTRY_POINTS(LstmForward);
DLOPS_ENTRY_POINTS(LstmBackward);

std::int64_t v1::saved_size(const LstmForward& op) {
  std::vector<core::Footprint> footprints;
  core::Checker checker("saved_size", op.x.device(), footprints);
  return core::checked_sizes(op, checker).saved_size();
}

std::int64_t v1::saved_size(const Stream& stream, const LstmForward& op,
                            const RunOptions& options) {
  LstmForward unsaved = op;
  unsaved.saved = nullptr;
  const std::size_t bytes =
      core::most_bytes_of({core::interface_of<LstmForward>(), &unsaved, stream, options},
                          [&](const core::AnyKernel& kernel) {
                            const auto& saved_bytes = kernel.as<LstmForward>().saved_bytes;
                            return saved_bytes ? saved_bytes(unsaved, stream) : 0;
                          });
  return std::max(saved_size(op),
                  numerics::ceil_div(static_cast<std::int64_t>(bytes), sizeof(float)));
}

}  // namespace dlops
