#include "contract/steps.hpp"
#include "reference/reference.hpp"

namespace dlops::test::reference {
namespace {

double norm_of(const ClipGradNorm& op) {
  double total = 0;
  for (const TensorView& gradient : op.gradients) {
    for (const double g : elements<double>(gradient)) {
      if (op.norm_type == Norm::max) total = std::max(total, std::abs(g));
      if (op.norm_type == Norm::l1) total += std::abs(g);
      if (op.norm_type == Norm::l2) total = std::hypot(total, g);
    }
  }
  return total / number(op.loss_scale);
}

/// Expects `step` and `skipped`. Returns each parameter's gradient, empty if the step is skipped.
template <class Optimizer>
std::vector<Values> begin_step(const Optimizer& op, Estimates& out) {
  const bool skipped = skips_step(op);
  out.expect(op.skipped, {skipped ? 1.0 : 0.0});
  out.expect(op.step, {element_or(op.step, 0, 0) + (skipped ? 0 : 1)});
  std::vector<Values> gradients(op.parameters.size());
  for (std::size_t p = 0; p < gradients.size() && !skipped; ++p) {
    gradients[p] = elements<Approx>(op.parameters[p].gradient);
    for (Approx& g : gradients[p]) g = (op.maximize ? -g : g) / option(op.loss_scale);
  }
  return gradients;
}

}  // namespace

void estimate(const ClipGradNorm& op, Estimates& out) {
  const double norm = norm_of(op);
  const Approx factor = rounded(std::min(number(op.max_norm) / (norm + 1e-6), 1.0));
  out.expect(op.norm, {rounded(norm)});
  for (const TensorView& gradient : op.gradients) {
    Values values = elements<Approx>(gradient);
    for (Approx& g : values) g = g * factor;
    out.expect(gradient, values);
  }
}

void estimate(const Sgd& op, Estimates& out) {
  const std::vector<Values> gradients = begin_step(op, out);
  const Approx momentum = option(op.momentum);
  const Approx undamped = element_or(op.step, 0, 0) > 0 ? rounded(1 - op.dampening) : 1;
  for (std::size_t p = 0; p < gradients.size(); ++p) {
    Values weight = elements<Approx>(op.parameters[p].weight);
    Values buffer = elements<Approx>(op.parameters[p].momentum_buffer);
    for (std::size_t i = 0; i < gradients[p].size(); ++i) {
      Approx g = gradients[p][i] + option(op.weight_decay) * weight[i];
      if (momentum.value != 0) {
        buffer[i] = momentum * buffer[i] + undamped * g;
        g = op.nesterov ? g + momentum * buffer[i] : buffer[i];
      }
      weight[i] = weight[i] - option(op.learning_rate) * g;
    }
    out.expect(op.parameters[p].weight, weight);
    out.expect(op.parameters[p].momentum_buffer, buffer);
  }
}

void estimate(const AdamW& op, Estimates& out) {
  const std::vector<Values> gradients = begin_step(op, out);
  const double t = element_or(op.step, 0, 0) + 1;
  const Approx first_bias = rounded(1 - std::pow(number(op.beta1), t));
  const Approx second_bias = rounded(1 - std::pow(number(op.beta2), t));
  const Approx rate = option(op.learning_rate);
  for (std::size_t p = 0; p < gradients.size(); ++p) {
    const AdamWParameter& parameter = op.parameters[p];
    Values weight = elements<Approx>(parameter.weight);
    Values mean = elements<Approx>(parameter.exp_avg);
    Values square = elements<Approx>(parameter.exp_avg_sq);
    Values peak = elements<Approx>(parameter.max_exp_avg_sq);
    for (std::size_t i = 0; i < gradients[p].size(); ++i) {
      const Approx g = gradients[p][i];
      mean[i] = option(op.beta1) * mean[i] + rounded(1 - number(op.beta1)) * g;
      square[i] = option(op.beta2) * square[i] + rounded(1 - number(op.beta2)) * g * g;
      if (!peak.empty()) peak[i] = {std::max(peak[i].value, square[i].value), square[i].error};
      const Approx spread = sqrt((peak.empty() ? square : peak)[i] / second_bias) + option(op.eps);
      weight[i] = weight[i] - rate * option(op.weight_decay) * weight[i] -
                  rate * (mean[i] / first_bias) / spread;
    }
    out.expect(parameter.weight, weight);
    out.expect(parameter.exp_avg, mean);
    out.expect(parameter.exp_avg_sq, square);
    out.expect(parameter.max_exp_avg_sq, peak);
  }
}

void estimate(const Adagrad& op, Estimates& out) {
  const std::vector<Values> gradients = begin_step(op, out);
  const Approx rate = option(op.learning_rate) / (1 + (element_or(op.step, 0, 0) * op.lr_decay));
  for (std::size_t p = 0; p < gradients.size(); ++p) {
    Values weight = elements<Approx>(op.parameters[p].weight);
    Values squares = elements<Approx>(op.parameters[p].sum);
    for (std::size_t i = 0; i < gradients[p].size(); ++i) {
      const Approx g = gradients[p][i] + option(op.weight_decay) * weight[i];
      squares[i] = squares[i] + g * g;
      weight[i] = weight[i] - rate * g / (sqrt(squares[i]) + option(op.eps));
    }
    out.expect(op.parameters[p].weight, weight);
    out.expect(op.parameters[p].sum, squares);
  }
}

}  // namespace dlops::test::reference
