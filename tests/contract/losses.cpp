#include <cmath>
#include <utility>

#include "contract/contract.hpp"
#include "contract/host.hpp"
#include "numerics/elementary.hpp"

namespace dlops::test::contract {
namespace {

template <class Loss>
float divisor_of(const Loss& op, float means_own) {
  if (op.reduction != Reduction::mean) return 1;
  return op.divisor ? f32(number(*op.divisor)) : means_own;
}

template <class Loss>
float gradient_scale(const Loss& op, std::int64_t term, float divisor) {
  const float grad_loss =
      f32(element_or(op.grad_loss, op.reduction == Reduction::none ? term : 0, 1));
  return grad_loss * (f32(number(op.loss_scale)) / divisor);
}

template <class Loss>
void put_loss(const Loss& op, std::vector<float> terms, float divisor) {
  if (op.reduction != Reduction::none) terms = {tree(std::move(terms)) / divisor};
  const Gradient loss{op.loss};
  for (std::int64_t i = 0; i < std::ssize(terms); ++i) put(loss, i, terms[i]);
}

float part(float share, float value) { return share == 0 ? 0.0F : share * value; }

float mean_divisor(const ClassRows& table) {
  if (!table.has_labels()) return static_cast<float>(table.rows());
  std::vector<float> weights(table.rows());
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    if (!table.ignored(row)) weights[row] = table.weight(table.label(row));
  }
  return tree(weights);
}

/// Writes the row's gradients and returns its term.
float cross_entropy_row(const CrossEntropy& op, const ClassRows& table, std::int64_t row, float g) {
  const std::int64_t classes = table.classes();
  if (table.ignored(row)) {
    for (std::int64_t c = 0; c < classes; ++c) put(op.grad_logits, table.index(row, c), 0);
    return 0;
  }
  const float keep = f32(1 - op.label_smoothing);
  const float spread = f32(op.label_smoothing / static_cast<double>(classes));

  float m = f32(-inf);
  for (std::int64_t c = 0; c < classes; ++c) m = table.logit(row, c) > m ? table.logit(row, c) : m;
  m += 0.0F;

  std::vector<float> e(classes);
  std::vector<float> q(classes);
  for (std::int64_t c = 0; c < classes; ++c) {
    e[c] = numerics::exp(table.logit(row, c) - m);
    const float r = std::fma(table.probability(row, c), keep, spread);
    q[c] = r == 0 ? 0.0F : table.weight(c) * r;
  }
  const float sum = tree(e);
  const float log_sum = numerics::log(sum);
  const float share = tree(q) / sum;

  std::vector<float> products(classes);
  for (std::int64_t c = 0; c < classes; ++c) {
    const float n = log_sum - (table.logit(row, c) - m);
    products[c] = q[c] == 0 ? 0.0F : q[c] * n;
    put(op.grad_logits, table.index(row, c), flush(g * std::fma(e[c], share, -q[c])));
    put(op.grad_target, table.index(row, c), (g * (table.weight(c) * keep)) * n);
  }
  return tree(products);
}

}  // namespace

void compute(const CrossEntropy& op) {
  const ClassRows table{op};
  const float divisor = divisor_of(op, mean_divisor(table));
  std::vector<float> terms(table.rows());
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    terms[row] = cross_entropy_row(op, table, row, gradient_scale(op, row, divisor));
  }
  put_loss(op, std::move(terms), divisor);
}

void compute(const MseLoss& op) {
  const float divisor = divisor_of(op, static_cast<float>(op.input.numel()));
  std::vector<float> terms(op.input.numel());
  for (std::int64_t i = 0; i < op.input.numel(); ++i) {
    const float d = op.input.data<float>()[i] - op.target.data<float>()[i];
    const float gradient = (2 * gradient_scale(op, i, divisor)) * d;
    terms[i] = d * d;
    put(op.grad_input, i, gradient);
    put(op.grad_target, i, -gradient);
  }
  put_loss(op, std::move(terms), divisor);
}

void compute(const NllLoss& op) {
  const ClassRows table{op};
  const float divisor = divisor_of(op, mean_divisor(table));
  std::vector<float> terms(table.rows());
  for (std::int64_t row = 0; row < table.rows(); ++row) {
    for (std::int64_t c = 0; c < table.classes(); ++c) {
      float gradient = 0;
      if (!table.ignored(row) && c == table.label(row)) {
        terms[row] = part(table.weight(c), -table.logit(row, c)) + 0.0F;
        gradient = flush(gradient_scale(op, row, divisor) * -table.weight(c));
      }
      put(op.grad_input, table.index(row, c), gradient);
    }
  }
  put_loss(op, std::move(terms), divisor);
}

void compute(const BceWithLogits& op) {
  const float divisor = divisor_of(op, static_cast<float>(op.logits.numel()));
  const std::vector<float> w = broadcast_weights(op.weight, op.logits.shape());
  const std::vector<float> p = broadcast_weights(op.pos_weight, op.logits.shape());
  std::vector<float> terms(op.logits.numel());
  for (std::int64_t i = 0; i < op.logits.numel(); ++i) {
    const float z = op.logits.data<float>()[i];
    const float t = op.target.data<float>()[i];
    const float g = gradient_scale(op, i, divisor);
    const float a = w[i] * (1 - t);
    const float b = w[i] * (p[i] * t);
    const float e = numerics::exp(-std::abs(z));
    const float l = numerics::log1p(e);
    float n1 = l, n0 = l + std::abs(z), s1 = 1 / (1 + e), s0 = e * s1;
    if (z < 0) {
      std::swap(n0, n1);
      std::swap(s0, s1);
    }
    terms[i] = flush(part(a, n0) + part(b, n1));
    put(op.grad_logits, i, flush(g * std::fma(a, s1, -(b * s0))));
    put(op.grad_target, i,
        flush(g * part(w[i], std::fma(p[i] - 1, l, -(z < 0 ? part(p[i], z) : z)))));
  }
  put_loss(op, std::move(terms), divisor);
}

}  // namespace dlops::test::contract
