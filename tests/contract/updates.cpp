#include <cmath>
#include <utility>

#include "contract/contract.hpp"
#include "contract/host.hpp"
#include "contract/steps.hpp"

namespace dlops::test::contract {
namespace {

double largest(const std::vector<double>& sizes) {
  double most = 0;
  for (const double size : sizes) most = size > most || std::isnan(size) ? size : most;
  return most;
}

double joint_norm(const ClipGradNorm& op) {
  const auto combine = op.norm_type == Norm::max
                           ? +[](std::vector<double>&& terms) { return largest(terms); }
                           : +[](std::vector<double>&& terms) { return tree(std::move(terms)); };
  std::vector<double> per_tensor;
  for (const TensorView& gradient : op.gradients) {
    std::vector<double> terms = elements<double>(gradient);
    for (double& g : terms) g = op.norm_type == Norm::l2 ? g * g : std::abs(g);
    per_tensor.push_back(combine(std::move(terms)));
  }
  const double total = combine(std::move(per_tensor));
  return op.norm_type == Norm::l2 ? std::sqrt(total) : total;
}

/// Calls `update(parameter, index, g)` for each element, and keeps `step` and `skipped`.
template <class Optimizer, class Update>
void take_step(const Optimizer& op, Update update) {
  const bool skipped = skips_step(op);
  if (op.skipped.present()) *op.skipped.template data<std::int32_t>() = skipped ? 1 : 0;
  if (skipped) return;
  const float scale = f32((op.maximize ? -1 : 1) / number(op.loss_scale));
  for (const auto& parameter : op.parameters) {
    const std::vector<float> gradient = elements(parameter.gradient);
    for (std::size_t i = 0; i < gradient.size(); ++i) update(parameter, i, gradient[i] * scale);
  }
  if (op.step.present()) ++*op.step.template data<std::int64_t>();
}

}  // namespace

void compute(const ClipGradNorm& op) {
  const double norm = joint_norm(op) / number(op.loss_scale);
  const float factor = f32(number(op.max_norm) / (norm + 1e-6));
  put(op.norm, 0, f32(norm));
  if (!std::isfinite(norm) || !(factor < 1)) return;
  for (const TensorView& gradient : op.gradients) {
    for (float& g : std::span(gradient.data<float>(), gradient.numel())) g *= factor;
  }
}

void compute(const Sgd& op) {
  const float rate = f32(number(op.learning_rate));
  const float momentum = f32(number(op.momentum));
  const float decay = f32(number(op.weight_decay));
  const float undamped = f32(1 - (element_or(op.step, 0, 0) == 0 ? 0 : op.dampening));
  take_step(op, [&](const SgdParameter& parameter, std::size_t i, float g) {
    float& w = parameter.weight.data<float>()[i];
    if (decay != 0) g = std::fma(decay, w, g);
    if (parameter.momentum_buffer.present() && momentum != 0) {
      float& b = parameter.momentum_buffer.data<float>()[i];
      b = flush(std::fma(momentum, b, undamped * g));
      g = op.nesterov ? std::fma(momentum, b, g) : b;
    }
    w = std::fma(-rate, g, w);
  });
}

void compute(const AdamW& op) {
  const std::int64_t t = *op.step.data<std::int64_t>() + 1;
  const double rate = number(op.learning_rate);
  const double beta1 = number(op.beta1);
  const double beta2 = number(op.beta2);
  const float step_size = f32(rate / (1 - power(beta1, t)));
  const float correction = f32(1 / std::sqrt(1 - power(beta2, t)));
  const float decay = f32(1 - (rate * number(op.weight_decay)));
  const float eps = f32(number(op.eps));
  take_step(op, [&](const AdamWParameter& parameter, std::size_t i, float g) {
    float& w = parameter.weight.data<float>()[i];
    float& m = parameter.exp_avg.data<float>()[i];
    float& v = parameter.exp_avg_sq.data<float>()[i];
    m = flush(std::fma(f32(beta1), m, f32(1 - beta1) * g));
    v = flush(std::fma(f32(beta2), v, (f32(1 - beta2) * g) * g));
    float u = v;
    if (parameter.max_exp_avg_sq.present()) {
      float& max_v = parameter.max_exp_avg_sq.data<float>()[i];
      u = max_v = max_v > v || std::isnan(max_v) ? max_v : v;
    }
    w = std::fma(-step_size,
                 m / std::fma(std::sqrt(u < 0x1p-120F ? 0x1p-120F : u), correction, eps),
                 w * decay);
  });
}

void compute(const Adagrad& op) {
  const float rate =
      f32(number(op.learning_rate) / (1 + (element_or(op.step, 0, 0) * op.lr_decay)));
  const float decay = f32(number(op.weight_decay));
  const float eps = f32(number(op.eps));
  take_step(op, [&](const AdagradParameter& parameter, std::size_t i, float g) {
    float& w = parameter.weight.data<float>()[i];
    float& s = parameter.sum.data<float>()[i];
    if (decay != 0) g = std::fma(decay, w, g);
    s = flush(std::fma(g, g, s));
    w = std::fma(-rate, g / (std::sqrt(s < 0x1p-120F ? 0x1p-120F : s) + eps), w);
  });
}

}  // namespace dlops::test::contract
