#include <cmath>

#include "contract/lstm_walk.hpp"
#include "numerics/elementary.hpp"

namespace dlops::test::contract {
namespace {

using Row = std::span<const float>;

struct Arithmetic {
  using Real = float;

  Precision precision;

  [[nodiscard]] float dot(Row a, Row b) const { return contract::dot(a, b, precision); }
  [[nodiscard]] float recurrent_dot(Row a, Row b) const {
    return contract::recurrent_dot(a, b, precision);
  }
  [[nodiscard]] float output(float h) const { return nearest(precision.dtype_of("y"), h); }
  [[nodiscard]] float gate_gradient(float dz) const {
    return precision.math == Math::hopper ? nearest(precision.dtype, dz) : dz;
  }
  static float sum(Row terms) { return tree(std::vector<float>(terms.begin(), terms.end())); }
  static float fma(float a, float b, float c) { return std::fma(a, b, c); }
  static float tanh(float x) { return numerics::tanh(x); }
  static float sigmoid(float x) { return numerics::sigmoid(x); }
  static float fade(float x) { return -0x1p-100F < x && x < 0x1p-100F ? 0.0F : x; }
};

void put_all(const Gradient& out, const std::vector<float>& values) {
  for (std::int64_t i = 0; i < std::ssize(values); ++i) put(out, i, values[i]);
}

}  // namespace

float recurrent_dot(Row a, Row b, const Precision& precision) {
  std::vector<float> chains;
  for (std::size_t k = 0; k < a.size(); k += 64) {
    const Row left = a.subspan(k, std::min<std::size_t>(64, a.size() - k));
    const Row right = b.subspan(k, left.size());
    chains.push_back(precision.math == Math::hopper ? hopper_chain(left, right, precision.dtype)
                                                    : fma_chain(left, right));
  }
  return tree(std::move(chains));
}

void compute(const LstmForward& op, const Precision& precision) {
  LstmWalk<Arithmetic>{op, {precision}}.forward(put_all);
}

void compute(const LstmBackward& op, const Precision& precision) {
  LstmWalk<Arithmetic>{op.forward, {precision}}.backward(op, put_all);
}

}  // namespace dlops::test::contract
