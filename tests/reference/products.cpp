#include <numbers>

#include "reference/reference.hpp"

namespace dlops::test::reference {
namespace {

using Row = std::span<const Approx>;

Values products(const Layout& shape, const Rows<Approx>& left, const Rows<Approx>& right) {
  Values values(shape.numel());
  for_each_product(shape, left, right,
                   [&](std::int64_t i, Row a, Row b) { values[i] = dot(a, b); });
  return values;
}

double density(double z) { return std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi); }

Approx normal_cdf(Approx z) {
  return function_of(z, std::erfc(-z.value / std::numbers::sqrt2) / 2, density(z.value));
}

constexpr double gelu_scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double gelu_cubic = 0.044715;

Approx gelu_gate(Approx z) { return tanh(gelu_scale * (z + gelu_cubic * z * z * z)); }

Approx activate(Activation activation, Approx z) {
  switch (activation) {
    case Activation::relu:
      return {std::max(z.value, 0.0), z.error};
    case Activation::gelu:
      return z * normal_cdf(z);
    case Activation::gelu_tanh:
      return 0.5 * z * (1 + gelu_gate(z));
    case Activation::tanh:
      return tanh(z);
    case Activation::sigmoid:
      return 0.5 * (1 + tanh(0.5 * z));
    default:
      return z;
  }
}

/// The activation's derivative, from its input `z` or its output `y`.
Approx slope(Activation activation, Approx z, Approx y) {
  switch (activation) {
    case Activation::relu:
      return y.value > 0 ? 1 : 0;
    case Activation::gelu:
      return normal_cdf(z) + z * rounded(density(z.value), 0, 3);
    case Activation::gelu_tanh: {
      const Approx gate = gelu_gate(z);
      const Approx inner_slope = gelu_scale * (1 + 3 * gelu_cubic * z * z);
      return 0.5 * (1 + gate + z * (1 - gate * gate) * inner_slope);
    }
    case Activation::tanh:
      return 1 - y * y;
    case Activation::sigmoid:
      return y * (1 - y);
    default:
      return 1;
  }
}

}  // namespace

void estimate(const Gemm& op, Estimates& out) {
  Values c = elements<Approx>(op.c);
  for_each_product<Approx>(op, [&](std::int64_t i, Row a, Row b) {
    c[i] = (op.alpha == 0 ? 0 : op.alpha * dot(a, b)) + (op.beta == 0 ? 0 : op.beta * c[i]);
  });
  out.expect(op.c, c);
}

void estimate(const DenseForward& op, Estimates& out) {
  const std::int64_t outputs = op.weight.size(0);
  const std::int64_t inputs = op.weight.size(1);
  Values values =
      products(op.y, rows_of(elements<Approx>(op.x), extent(op.x, 0, op.x.rank() - 1), inputs),
               rows_of(elements<Approx>(op.weight), outputs, inputs));
  for (std::int64_t i = 0; i < op.y.numel(); ++i) {
    values[i] = values[i] + element_or(op.bias, i % outputs, 0);
  }
  out.expect(op.preactivation, values);
  for (Approx& value : values) value = activate(op.activation, value);
  out.expect(op.y, values);
}

void estimate(const DenseBackward& op, Estimates& out) {
  const std::int64_t outputs = op.grad_y.size(-1);
  const std::int64_t samples = extent(op.grad_y, 0, op.grad_y.rank() - 1);
  Values dz = elements<Approx>(op.grad_y);
  for (std::int64_t i = 0; i < op.grad_y.numel(); ++i) {
    dz[i] =
        dz[i] * slope(op.activation, element_or(op.preactivation, i, 0), element_or(op.y, i, 0));
  }
  const Rows<Approx> columns = columns_of(dz, samples, outputs);
  if (op.grad_x.present()) {
    const auto weight = columns_of(elements<Approx>(op.weight), outputs, op.weight.size(1));
    out.expect(op.grad_x, products(op.grad_x, rows_of(dz, samples, outputs), weight));
  }
  if (op.grad_weight.present()) {
    const auto x = columns_of(elements<Approx>(op.x), samples, op.x.size(-1));
    out.expect(op.grad_weight, products(op.grad_weight, columns, x));
  }
  Values grad_bias(outputs);
  for (std::int64_t i = 0; i < outputs; ++i) grad_bias[i] = sum(columns[i]);
  out.expect(op.grad_bias, grad_bias);
}

void estimate(const ActivationForward& op, Estimates& out) {
  Values values = elements<Approx>(op.x);
  for (Approx& value : values) value = activate(op.activation, value);
  out.expect(op.y, values);
}

void estimate(const ActivationBackward& op, Estimates& out) {
  Values dx = elements<Approx>(op.grad_y);
  for (std::int64_t i = 0; i < op.grad_y.numel(); ++i)
    dx[i] = dx[i] * slope(op.activation, element_or(op.x, i, 0), element_or(op.y, i, 0));
  out.expect(op.grad_x, dx);
}

}  // namespace dlops::test::reference
