#include "conformance/check.hpp"

namespace dlops::test {
namespace {

template <class Op>
void check_on_shapes(const Stream& stream, bool can_be_exact, Op (*build)(Builder&, const Dims&),
                     int lowest_rank = 0) {
  Cases cases{can_be_exact};
  for (const Dims& shape : elementwise_shapes(lowest_rank)) {
    cases.add(numel(shape) * element_cost, [=](Builder& builder) { return build(builder, shape); });
  }
  check_conformance<Op>(stream, cases);
}

template <class Op>
void check_activations(const Stream& stream, Op (*build)(Builder&, const Dims&, Activation)) {
  using enum Activation;
  Cases cases{/*can_be_exact=*/false};
  for (const Activation activation : {none, relu, gelu, gelu_tanh, tanh, sigmoid}) {
    cases.add_essential(2100 * element_cost,
                        [=](Builder& builder) { return build(builder, {7, 300}, activation); });
  }
  for (const Dims& shape : few_elementwise_shapes()) {
    cases.add(numel(shape) * element_cost, [=](Builder& builder) {
      return build(builder, shape,
                   builder.enumerator("activation", {none, relu, gelu, gelu_tanh, tanh, sigmoid}));
    });
  }
  check_conformance<Op>(stream, cases);
}

ActivationForward activation_case(Builder& builder, const Dims& shape, Activation activation) {
  if (builder.flag("in_place", 4)) {
    const TensorView x = builder.update("x", shape, -6, 6);
    return {x, x, activation};
  }
  return {builder.input("x", shape, -6, 6), builder.stage().output("y", shape), activation};
}

ActivationBackward activation_gradient_case(Builder& builder, const Dims& shape,
                                            Activation activation) {
  ActivationBackward op{.grad_y = builder.input("grad_y", shape),
                        .grad_x = builder.gradient("grad_x", shape),
                        .activation = activation};
  const bool is_gelu = activation == Activation::gelu || activation == Activation::gelu_tanh;
  const bool gets_both = builder.rng().one_in(3);
  if (is_gelu || gets_both) op.x = builder.input("x", shape, -6, 6);
  if ((!is_gelu && activation != Activation::none) || gets_both) op.y = builder.input("y", shape);
  return op;
}

Dropout dropout_case(Builder& builder, const Dims& shape) {
  using enum DropoutAxes;
  Rng& rng = builder.rng();
  Dropout op{
      .p = builder.scalar("p", builder.choose("p", {0, 0.5, 0.5, 0.75, 1}, {0.1, 0.1, 0.93})),
      .key = builder.key(),
      .axes = shape.size() < 2
                  ? sample
                  : builder.enumerator("axes", {sample, sample, sample_step, step_sample}),
      // The last makes samples cross from one word of the counter into the next.
      .first_sample = builder.counter("first_sample", rng.pick<std::int64_t>({0, 9, 0xFFFF'FFFF})),
      .first_step = builder.counter("first_step", rng.pick<std::int64_t>({0, 5, 0x8000'0000}))};
  if (builder.flag("in_place", 4)) {
    op.y = builder.update("x", shape);
    op.x = op.y;
  } else {
    op.x = builder.input("x", shape);
    op.y = builder.gradient("y", shape);
  }
  return op;
}

FillUniform fill_uniform_case(Builder& builder, const Dims& shape) {
  const double low = builder.choose("low", {0, -0.3, 5});
  return {.out = builder.stage().output("out", shape),
          .low = low,
          // The narrowest range is a few floats wide, so that draws often round up to its end.
          .high = low + builder.choose("width", {1, 0.6, 100, 1e-6, 0}),
          .key = builder.key()};
}

FillNormal fill_normal_case(Builder& builder, const Dims& shape) {
  return {.out = builder.stage().output("out", shape),
          .mean = builder.choose("mean", {0, -2.1}),
          .stddev = builder.choose("stddev", {1, 1, 0.02, 0}),
          .key = builder.key()};
}

DType any_dtype(Builder& builder) {
  using enum DType;
  return builder.enumerator("dtype", {f32, f32, f16, bf16, f64, i32, i64});
}

Copy copy_case(Builder& builder, const Dims& shape) {
  const DType dtype = any_dtype(builder);
  return {.source = dtype == DType::f32
                        ? builder.input("source", shape)
                        : builder.stage().input("source", random_bits(builder.rng(), shape, dtype)),
          .destination = builder.stage().output("destination", shape, dtype)};
}

Fill fill_case(Builder& builder, const Dims& shape) {
  const DType dtype = any_dtype(builder);
  Fill op{.out = builder.stage().output("out", shape, dtype)};
  if (dtype == DType::i32) op.value = builder.choose("value", {0, 7, -0x1p31});
  if (dtype == DType::i64) op.value = builder.choose("value", {0, -7, 0x1p40 + 1});
  if (!is_integer(dtype)) {
    op.value = builder.choose("value", {0, -0.0, 3}, {0.1, 1e-40, -inf, nan});
  }
  return op;
}

Checksum hash(Builder& builder, const Dims& shape) {
  Stage& stage = builder.stage();
  const DType dtype = any_dtype(builder);
  Checksum op{.input = stage.input("input", random_bits(builder.rng(), shape, dtype)),
              .seed = builder.rng().bits(),
              .chain = builder.flag("chain")};
  const Array old = random_bits(builder.rng(), builder.one_element(), DType::i64);
  op.out = op.chain ? stage.update("out", old) : stage.output("out", old.shape(), DType::i64);
  return op;
}

DEVICE_TEST_CASE("Checksum kernels keep their guarantees", "[conformance][elementwise]") {
  check_on_shapes(stream, /*can_be_exact=*/false, hash);
}

DEVICE_TEST_CASE("Dropout kernels keep their guarantees", "[conformance][elementwise]") {
  check_on_shapes(stream, /*can_be_exact=*/true, dropout_case, 1);
  check_on_shapes(stream, /*can_be_exact=*/true, dropout_case, 2);
  // A GPU has a kernel for many rows of so few features.
  Cases narrow{/*can_be_exact=*/true};
  for (const Dims& shape : {Dims{90'001, 1}, {301, 299, 1}, {90'001, 2}, {299, 301, 2}}) {
    narrow.add_essential(numel(shape) * element_cost,
                         [=](Builder& builder) { return dropout_case(builder, shape); });
  }
  if (stream.device() != Device::cpu()) check_conformance<Dropout>(stream, narrow);
}

DEVICE_TEST_CASE("FillUniform kernels keep their guarantees", "[conformance][elementwise]") {
  check_on_shapes(stream, /*can_be_exact=*/false, fill_uniform_case);
}

DEVICE_TEST_CASE("FillNormal kernels keep their guarantees", "[conformance][elementwise]") {
  check_on_shapes(stream, /*can_be_exact=*/false, fill_normal_case);
}

DEVICE_TEST_CASE("Copy kernels keep their guarantees", "[conformance][elementwise]") {
  check_on_shapes(stream, /*can_be_exact=*/true, copy_case);
}

DEVICE_TEST_CASE("Fill kernels keep their guarantees", "[conformance][elementwise]") {
  check_on_shapes(stream, /*can_be_exact=*/true, fill_case);
}

DEVICE_TEST_CASE("ActivationForward kernels keep their guarantees", "[conformance][elementwise]") {
  check_activations(stream, activation_case);
}

DEVICE_TEST_CASE("ActivationBackward kernels keep their guarantees", "[conformance][elementwise]") {
  check_activations(stream, activation_gradient_case);
}

}  // namespace
}  // namespace dlops::test
