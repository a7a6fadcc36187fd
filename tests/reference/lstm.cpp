#include "contract/lstm_walk.hpp"
#include "reference/reference.hpp"

namespace dlops::test::reference {
namespace {

using Row = std::span<const Approx>;

/// A worst-case bound would grow by a factor at each step, and soon allow anything. The tests'
/// weights are small enough for errors to die out instead, so the bound is held to that.
Approx settled(Approx x) {
  return {x.value, std::min(x.error, 8 * roundoff * (1 + std::abs(x.value)))};
}

struct Arithmetic {
  using Real = Approx;

  static Approx dot(Row a, Row b) { return test::dot(a, b); }
  static Approx recurrent_dot(Row a, Row b) { return settled(dot(a, b)); }
  static Approx output(Approx h) { return h; }
  static Approx gate_gradient(Approx dz) { return dz; }
  static Approx sum(Row terms) { return test::sum(terms); }
  static Approx fma(Approx a, Approx b, Approx c) { return (a * b) + c; }
  static Approx tanh(Approx x) { return test::tanh(x); }
  static Approx sigmoid(Approx x) { return 1 / (1 + exp(-x)); }
  static Approx fade(Approx x) { return settled(x); }
};

}  // namespace

void estimate(const LstmForward& op, Estimates& out) {
  LstmWalk<Arithmetic>{op}.forward(std::bind_front(&Estimates::expect, &out));
}

void estimate(const LstmBackward& op, Estimates& out) {
  LstmWalk<Arithmetic>{op.forward}.backward(op, std::bind_front(&Estimates::expect, &out));
}

}  // namespace dlops::test::reference
