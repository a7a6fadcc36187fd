#include <algorithm>
#include <cmath>

#include "contract/contract.hpp"
#include "contract/host.hpp"
#include "numerics/activation.hpp"

namespace dlops::test::contract {
namespace {

using Row = std::span<const float>;

void put_products(const Gradient& out, const Rows<float>& left, const Rows<float>& right,
                  const Precision& precision) {
  for_each_product(out, left, right,
                   [&](std::int64_t i, Row a, Row b) { put(out, i, dot(a, b, precision)); });
}

std::vector<float> through_activation(Activation activation, const ConstTensorView& z,
                                      const ConstTensorView& y, const ConstTensorView& grad_y) {
  const bool is_gelu = activation == Activation::gelu || activation == Activation::gelu_tanh;
  std::vector<float> dz = elements(grad_y);
  for (std::int64_t i = 0; i < std::ssize(dz); ++i) {
    const float saved = f32(element_or(is_gelu ? z : y, i, 0));
    dz[i] = numerics::activation_gradient(activation, saved, dz[i]);
  }
  return dz;
}

}  // namespace

float fma_chain(Row a, Row b) {
  float sum = 0;
  for (std::size_t k = 0; k < a.size(); ++k) sum = std::fma(a[k], b[k], sum);
  return sum;
}

float dot(Row a, Row b, const Precision& precision) {
  constexpr std::size_t group_terms = 4096;
  const bool is_hopper = precision.math == Math::hopper;
  const std::size_t chain_terms = is_hopper ? group_terms : 256;
  float total = 0;
  for (std::size_t group = 0; group < a.size(); group += group_terms) {
    const std::size_t group_end = std::min(group + group_terms, a.size());
    float group_sum = 0;
    for (std::size_t chain = group; chain < group_end; chain += chain_terms) {
      const Row left = a.subspan(chain, std::min(chain_terms, group_end - chain));
      const Row right = b.subspan(chain, left.size());
      group_sum += is_hopper ? hopper_chain(left, right, precision.dtype) : fma_chain(left, right);
    }
    total += group_sum;
  }
  return total + 0.0F;
}

void compute(const Gemm& op, const Precision& precision) {
  const float alpha = f32(op.alpha);
  const float beta = f32(op.beta);
  auto* c = op.c.data<float>();
  for_each_product<float>(op, [&](std::int64_t i, Row a, Row b) {
    const float scaled = alpha == 0 || a.empty() ? 0.0F : alpha * dot(a, b, precision);
    c[i] = beta == 0 ? scaled : std::fma(beta, c[i], scaled);
  });
}

void compute(const DenseForward& op, const Precision& precision) {
  const std::int64_t samples = extent(op.y, 0, op.y.rank() - 1);
  const std::int64_t out = op.weight.size(0);
  const std::int64_t in = op.weight.size(1);
  const std::vector<float> bias = elements(op.bias);
  for_each_product(op.y, rows_of(elements(op.x), samples, in),
                   rows_of(elements(op.weight), out, in), [&](std::int64_t i, Row x, Row weight) {
                     const float s = dot(x, weight, precision);
                     const float z = op.bias.present() ? s + bias[i % out] : s;
                     put(op.preactivation, i, z);
                     put(op.y, i, numerics::activate(op.activation, z));
                   });
}

void compute(const DenseBackward& op, const Precision& precision) {
  const std::int64_t samples = extent(op.grad_y, 0, op.grad_y.rank() - 1);
  const std::int64_t out = op.grad_y.size(-1);
  const std::vector<float> dz =
      through_activation(op.activation, op.preactivation, op.y, op.grad_y);
  const Rows<float> dz_by_output = columns_of(dz, samples, out);
  if (op.grad_x.present()) {
    put_products(op.grad_x, rows_of(dz, samples, out),
                 columns_of(elements(op.weight), out, op.weight.size(1)), precision);
  }
  if (op.grad_weight.present()) {
    put_products(op.grad_weight, dz_by_output, columns_of(elements(op.x), samples, op.x.size(-1)),
                 precision);
  }
  for (std::int64_t i = 0; i < out; ++i) {
    put(op.grad_bias, i, tree(std::vector<float>(dz_by_output[i].begin(), dz_by_output[i].end())));
  }
}

void compute(const ActivationForward& op) {
  for (std::int64_t i = 0; i < op.x.numel(); ++i)
    put(op.y, i, numerics::activate(op.activation, op.x.data<float>()[i]));
}

void compute(const ActivationBackward& op) {
  const std::vector<float> dx = through_activation(op.activation, op.x, op.y, op.grad_y);
  for (std::int64_t i = 0; i < std::ssize(dx); ++i) put(op.grad_x, i, dx[i]);
}

}  // namespace dlops::test::contract
