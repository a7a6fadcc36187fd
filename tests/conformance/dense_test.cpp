#include <cmath>

#include "conformance/check.hpp"
#include "contract/contract.hpp"
#include "contract/host.hpp"
#include "support/settings.hpp"

namespace dlops::test {
namespace {

struct Layer {
  Dims samples;
  std::int64_t in, out;

  [[nodiscard]] Dims x() const { return joined(samples, {in}); }
  [[nodiscard]] Dims y() const { return joined(samples, {out}); }
  [[nodiscard]] Dims weight() const { return {out, in}; }
  [[nodiscard]] std::int64_t cost() const { return numel(y()) * (in + element_cost); }
};

std::vector<Layer> layers() {
  std::vector<Layer> all{{{}, 300, 70},     {{1}, 1000, 130}, {{128}, 256, 128}, {{100}, 784, 10},
                         {{65}, 56, 444},   {{260}, 132, 68}, {{9}, 4100, 12},   {{7}, 12, 4100},
                         {{4, 70}, 33, 65}, {{600}, 40, 130}, {{0}, 3, 4},       {{2, 0}, 3, 4},
                         {{3}, 0, 4},       {{3}, 4, 0}};
  Rng rng{2};
  for (int round = 0; round < 60; ++round) {
    all.push_back({random_shape(rng, round % 5, 40), rng.pick({1, 2, 7, 16, 33, 257}),
                   rng.pick({1, 3, 8, 17, 40})});
  }
  return all;
}

Activation any_activation(Builder& builder) {
  using enum Activation;
  if (builder.exact()) return builder.enumerator("activation", {none, relu});
  return builder.enumerator("activation", {none, relu, gelu, gelu_tanh, tanh, sigmoid});
}

DenseForward forward(Builder& builder, const Layer& layer) {
  DenseForward op{.x = builder.input("x", layer.x()),
                  .weight = builder.input("weight", layer.weight()),
                  .y = builder.stage().output("y", layer.y()),
                  .activation = any_activation(builder)};
  if (!builder.rng().one_in(3)) op.bias = builder.input("bias", {layer.out});
  if (builder.rng().one_in(2))
    op.preactivation = builder.stage().output("preactivation", layer.y());
  return op;
}

DenseBackward backward(Builder& builder, const Layer& layer, bool needs_bias) {
  DenseBackward op{.grad_y = builder.input("grad_y", layer.y()),
                   .grad_x = builder.optional_gradient("grad_x", layer.x()),
                   .grad_weight = builder.optional_gradient("grad_weight", layer.weight()),
                   .grad_bias = needs_bias ? builder.gradient("grad_bias", {layer.out})
                                           : builder.optional_gradient("grad_bias", {layer.out}),
                   .activation = any_activation(builder)};
  // What the op does not need is sometimes there all the same.
  const auto given = [&](bool needed) { return needed || builder.rng().one_in(3); };
  const bool is_gelu = op.activation == Activation::gelu || op.activation == Activation::gelu_tanh;
  if (given(op.grad_weight.present())) op.x = builder.input("x", layer.x());
  if (given(op.grad_x.present())) op.weight = builder.input("weight", layer.weight());
  if (given(!is_gelu && op.activation != Activation::none)) op.y = builder.input("y", layer.y());
  if (given(is_gelu)) op.preactivation = builder.input("preactivation", layer.y(), -6, 6);
  return op;
}

DEVICE_TEST_CASE("DenseForward kernels keep their guarantees", "[conformance][dense]") {
  Cases cases{/*can_be_exact=*/true};
  for (const Layer& layer : layers()) {
    cases.add(layer.cost(), [=](Builder& builder) { return forward(builder, layer); });
  }
  check_conformance<DenseForward>(stream, cases);
}

DEVICE_TEST_CASE("DenseBackward kernels keep their guarantees", "[conformance][dense]") {
  Cases cases{/*can_be_exact=*/true};
  for (const Layer& layer : layers()) {
    cases.add(layer.cost(), [=](Builder& builder) { return backward(builder, layer, false); });
  }
  Rng rng{3};
  for (const std::int64_t rows : sum_lengths()) {
    const Layer layer{{rows}, rng.between(1, 4), rows < 5000 ? rng.pick({1, 3, 20, 36}) : 3};
    cases.add(layer.cost(), [=](Builder& builder) { return backward(builder, layer, true); });
  }
  check_conformance<DenseBackward>(stream, cases);
}

/// Holds a layer of bf16 to the contract's bits, in each orientation and on each target.
void check_bf16_bits(const Array& x, const Array& weight, const ConstTensorView& bias = {}) {
  const Stream stream;
  const Array wide_x = converted(x, DType::f32);
  const Array wide_weight = converted(weight, DType::f32);
  Array sums{{x.shape()[0], weight.shape()[0]}};
  contract::compute(DenseForward{
      .x = wide_x.view(), .weight = wide_weight.view(), .bias = bias, .y = sums.view()});
  for (const Array& wanted : {sums, converted(sums, DType::bf16)}) {
    for (int flips = 0; flips < 4; ++flips) {
      Stage stage{stream, [=](std::size_t tensor, Rng&) {
                    return (flips >> tensor & 1) != 0 ? Placement::transposed : Placement::packed;
                  }};
      DenseForward op{
          .x = stage.input("x", x), .weight = stage.input("weight", weight), .bias = bias};
      for (const std::string& target : targets_for(stream)) {
        if (target == "scalar") continue;  // it is slow, and has no pairs
        const auto scope = scoped_cpu_target(target);
        Array found = filled(wanted.shape(), 7, wanted.dtype());
        op.y = found.view();
        run(stream, op);
        CHECK(difference(found, wanted) == "");
      }
    }
  }
}

TEST_CASE("bf16 terms that go in pairs keep their order and their denormals",
          "[conformance][dense][cpu]") {
  Rng rng{1};
  // Few fractions, so that products often cancel but for their last place.
  const auto factor = [&](const Dims& shape, int lowest, int highest) {
    Array values{shape, DType::bf16};
    for (std::int64_t i = 0; i < values.size(); ++i) {
      const double fraction = rng.pick({0.0, 1.0, -1.0, 0x1.02p0, -0x1.02p0, 0x1.04p0, -0x1.04p0});
      values.set(i, std::ldexp(fraction, static_cast<int>(rng.between(lowest, highest))));
    }
    return values;
  };
  struct Exponents {
    const char* name;
    int lowest_x, highest_x, lowest_weight, highest_weight;
  };
  for (const Layer& layer :
       {Layer{{110}, 19, 70}, {{50}, 18, 110}, {{18}, 291, 35}, {{3}, 291, 150}}) {
    INFO(text(layer.samples[0], " samples"));
    for (const Exponents& range : {Exponents{"sums that round", -12, 12, -12, 12},
                                   {"the least normal sums", -56, -56, -56, -56},
                                   {"denormal sums", -57, -57, -56, -56},
                                   {"denormals in x", -127, -127, 60, 60},
                                   {"denormal weights", 60, 60, -127, -127},
                                   {"overflow", 58, 64, 58, 64}}) {
      INFO(range.name);
      check_bf16_bits(factor(layer.x(), range.lowest_x, range.highest_x),
                      factor(layer.weight(), range.lowest_weight, range.highest_weight));
    }
    // The first two rows are not finite, the third is zeros, and only the last is too small.
    Array x = factor(layer.x(), -12, 12);
    for (std::int64_t term = 0; term < layer.in; ++term) {
      x.set((2 * layer.in) + term, 0);
      x.set(x.size() - 1 - term, term == 0 ? 0x1p-120 : 0);
    }
    x.set(layer.in - 1, inf);
    x.set(layer.in, nan);
    for (const int exponent : {0, -130}) {
      INFO(text("a bias of about 2^", exponent));
      const Array bias = converted(factor({layer.out}, exponent, exponent), DType::f32);
      check_bf16_bits(x, factor(layer.weight(), -12, 12), bias.view());
    }
  }
}

}  // namespace
}  // namespace dlops::test
