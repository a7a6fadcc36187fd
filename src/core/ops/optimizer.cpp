#include "dlops/ops/optimizer.hpp"
#include "core/entry_points.hpp"
#include "dlops/ops/clip.hpp"

namespace dlops {

namespace core {
namespace {

template <class Optimizer, class CheckState>
void check_optimizer(const Optimizer& op, Checker& checker, CheckState check_state) {
  for (std::size_t index = 0; index < op.parameters.size(); ++index) {
    const auto& parameter = op.parameters[index];
    checker.enter_list("parameters", index);
    checker.update("weight", parameter.weight, parameter.weight.shape());
    checker.input("gradient", parameter.gradient, parameter.weight.shape());
    checker.master_weight("master_weight", parameter.master_weight, parameter.weight);
    check_state(parameter, parameter.weight.shape());
  }
  checker.leave_list();
  checker.scalar("learning_rate", op.learning_rate, non_negative);
  checker.scalar("weight_decay", op.weight_decay, non_negative);
  checker.scalar("loss_scale", op.loss_scale, positive);
  checker.single_output("skipped", op.skipped, DType::i32, Need::optional);
  checker.option("maximize", op.maximize);
  checker.option("skip_nonfinite", op.skip_nonfinite);
}

}  // namespace

template <>
void check(const Sgd& op, Checker& checker) {
  checker.scalar("momentum", op.momentum, non_negative);
  checker.number("dampening", op.dampening, probability);
  checker.option("nesterov", op.nesterov);
  const bool has_momentum = op.momentum.is_view() || op.momentum.value() != 0;
  if (op.nesterov && (!has_momentum || op.dampening != 0)) {
    checker.fail("nesterov", "needs a momentum and no dampening");
  }
  if (has_momentum && op.dampening != 0 && !op.step.present()) {
    checker.fail("step", "is required with dampening");
  }
  checker.step(op.step, Need::optional);
  check_optimizer(op, checker, [&](const SgdParameter& parameter, const Dims& shape) {
    checker.update("momentum_buffer", parameter.momentum_buffer, shape,
                   has_momentum ? Need::required : Need::optional);
  });
}

template <>
void check(const AdamW& op, Checker& checker) {
  checker.scalar("beta1", op.beta1, decay_rate);
  checker.scalar("beta2", op.beta2, decay_rate);
  checker.scalar("eps", op.eps, non_negative);
  checker.step(op.step, Need::required);
  check_optimizer(op, checker, [&](const AdamWParameter& parameter, const Dims& shape) {
    checker.update("exp_avg", parameter.exp_avg, shape);
    checker.update("exp_avg_sq", parameter.exp_avg_sq, shape);
    checker.update("max_exp_avg_sq", parameter.max_exp_avg_sq, shape, Need::optional);
  });
}

template <>
void check(const Adagrad& op, Checker& checker) {
  checker.number("lr_decay", op.lr_decay, non_negative);
  checker.scalar("eps", op.eps, non_negative);
  checker.needed_for("lr_decay", op.lr_decay != 0, "step", op.step);
  checker.step(op.step, Need::optional);
  check_optimizer(op, checker, [&](const AdagradParameter& parameter, const Dims& shape) {
    checker.update("sum", parameter.sum, shape);
  });
}

template <>
void check(const ClipGradNorm& op, Checker& checker) {
  for (std::size_t index = 0; index < op.gradients.size(); ++index) {
    checker.enter_list("gradients", index);
    checker.update("", op.gradients[index], op.gradients[index].shape());
  }
  checker.leave_list();
  checker.scalar("max_norm", op.max_norm, norm_limit);
  checker.scalar("loss_scale", op.loss_scale, positive);
  checker.single_output("norm", op.norm, DType::f32, Need::optional);
  checker.enumerator("norm_type", op.norm_type, Norm::max);
}

template <>
void keep_referents(Sgd& op, Keeper& keeper) {
  keeper.keep_list(op.parameters);
}

template <>
void keep_referents(AdamW& op, Keeper& keeper) {
  keeper.keep_list(op.parameters);
}

template <>
void keep_referents(Adagrad& op, Keeper& keeper) {
  keeper.keep_list(op.parameters);
}

template <>
void keep_referents(ClipGradNorm& op, Keeper& keeper) {
  keeper.keep_list(op.gradients);
}

}  // namespace core

DLOPS_ENTRY_POINTS(Sgd);
DLOPS_ENTRY_POINTS(AdamW);
DLOPS_ENTRY_POINTS(Adagrad);
DLOPS_ENTRY_POINTS(ClipGradNorm);

}  // namespace dlops
