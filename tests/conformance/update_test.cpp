#include "conformance/check.hpp"

namespace dlops::test {
namespace {

using Shapes = std::vector<Dims>;

template <class Op>
void check_on_lists(const Stream& stream, bool can_be_exact, Op (*build)(Builder&, const Shapes&)) {
  std::vector<Shapes> lists{{}, {}, {{70001}, {3}, {0}, {130, 70}}};
  for (const std::int64_t length : sum_lengths()) lists.push_back({{length}});
  Rng rng{5};
  for (const int tensors : {1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 5, 5, 8, 17, 33, 70, 70, 700}) {
    Shapes& list = lists.emplace_back();
    for (int i = 0; i < tensors; ++i) {
      const std::int64_t most = rng.one_in(tensors) ? 9000 : 40;
      list.push_back(random_shape(rng, rng.between(0, 3), most));
    }
  }
  Cases cases{can_be_exact};
  for (const Shapes& list : lists) {
    std::int64_t cost = 0;
    for (const Dims& shape : list) cost += (numel(shape) + 20) * element_cost;
    cases.add(cost, [=](Builder& builder) { return build(builder, list); });
  }
  check_conformance<Op>(stream, cases);
}

ClipGradNorm clip(Builder& builder, const Shapes& shapes) {
  using enum Norm;
  ClipGradNorm op{.max_norm = builder.scalar(
                      "max_norm", builder.choose("max_norm", {inf}, {0, 0.3, 0.3, 1, 50})),
                  .norm_type = builder.exact() ? builder.enumerator("norm_type", {l1, max})
                                               : builder.enumerator("norm_type", {l2, l2, l1, max}),
                  .loss_scale = builder.loss_scale()};
  if (!builder.rng().one_in(5)) op.norm = builder.stage().output("norm", builder.one_element());
  std::vector<TensorView> gradients(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    gradients[i] = builder.update(text("gradients.", i), shapes[i]);
  }
  op.gradients = builder.stage().keep(gradients);
  return op;
}

/// Draws what all optimizers have, and the weight and gradient of each parameter.
template <class Parameter, class Optimizer>
std::vector<Parameter> common_options(Builder& builder, const Shapes& shapes, Optimizer& op) {
  op.learning_rate = builder.scalar("rate", builder.choose("rate", {0.5}, {0.01, 0.3}));
  op.weight_decay = builder.scalar("decay", builder.choose("decay", {0, 0.25}, {0.01}));
  op.maximize = builder.flag("maximize", 4);
  op.loss_scale = builder.loss_scale();
  op.skip_nonfinite = builder.flag("skip_nonfinite");
  if (builder.rng().one_in(2)) {
    op.skipped = builder.stage().output("skipped", builder.one_element(), DType::i32);
  }
  const bool overflows = op.skip_nonfinite && !shapes.empty() && builder.flag("overflows", 3);
  const std::size_t spoilt = overflows ? builder.rng().bits() % shapes.size() : shapes.size();

  std::vector<Parameter> parameters(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    parameters[i].weight = builder.update(text("weight.", i), shapes[i]);
    if (i == spoilt && numel(shapes[i]) > 0) {
      Array gradient = builder.values(shapes[i]);
      const std::int64_t last = gradient.size() - 1;
      gradient.set(builder.rng().pick<std::int64_t>({0, last / 2, last}),
                   std::array{inf, -inf, nan}[i % 3]);
      parameters[i].gradient = builder.stage().input(text("gradient.", i), gradient);
    } else {
      parameters[i].gradient = builder.input(text("gradient.", i), shapes[i]);
    }
  }
  return parameters;
}

TensorView step_count(Builder& builder) {
  const double taken = builder.choose("step", {0, 0, 1, 6, 1000, 0x1p33});
  return builder.stage().update("step", filled(builder.one_element(), taken, DType::i64));
}

Sgd sgd_case(Builder& builder, const Shapes& shapes) {
  const double momentum = builder.choose("momentum", {0, 0.5, 0.5}, {0.9});
  Sgd op{.momentum = builder.scalar("momentum", momentum),
         .dampening = builder.choose("dampening", {0, 0, 0.25}, {0.1})};
  op.nesterov = momentum != 0 && op.dampening == 0 && builder.flag("nesterov");
  if (op.dampening != 0 || builder.rng().one_in(2)) op.step = step_count(builder);
  auto parameters = common_options<SgdParameter>(builder, shapes, op);
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (momentum != 0 || op.momentum.is_view() || builder.rng().one_in(2)) {
      parameters[i].momentum_buffer = builder.update(text("buffer.", i), shapes[i]);
    }
  }
  op.parameters = builder.stage().keep(parameters);
  return op;
}

AdamW adamw_case(Builder& builder, const Shapes& shapes) {
  AdamW op{.step = step_count(builder),
           .beta1 = builder.scalar("beta1", builder.choose("beta1", {0.9, 0.9, 0.5, 0})),
           .beta2 = builder.scalar("beta2", builder.choose("beta2", {0.999, 0.95})),
           .eps = builder.scalar("eps", builder.choose("eps", {1e-8, 0.01}))};
  auto parameters = common_options<AdamWParameter>(builder, shapes, op);
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    parameters[i].exp_avg = builder.update(text("exp_avg.", i), shapes[i]);
    parameters[i].exp_avg_sq = builder.update(text("exp_avg_sq.", i), shapes[i], 0, 1);
    if (builder.rng().one_in(3)) {
      parameters[i].max_exp_avg_sq = builder.update(text("max_exp_avg_sq.", i), shapes[i], 0, 1);
    }
  }
  op.parameters = builder.stage().keep(parameters);
  return op;
}

Adagrad adagrad_case(Builder& builder, const Shapes& shapes) {
  Adagrad op{.lr_decay = builder.choose("lr_decay", {0, 0.01}),
             .eps = builder.scalar("eps", builder.choose("eps", {1e-10, 0.01}))};
  if (op.lr_decay != 0 || builder.rng().one_in(2)) op.step = step_count(builder);
  auto parameters = common_options<AdagradParameter>(builder, shapes, op);
  for (std::size_t i = 0; i < shapes.size(); ++i)
    parameters[i].sum = builder.update(text("sum.", i), shapes[i], 0, 1);
  op.parameters = builder.stage().keep(parameters);
  return op;
}

DEVICE_TEST_CASE("ClipGradNorm kernels keep their guarantees", "[conformance][update]") {
  check_on_lists(stream, /*can_be_exact=*/true, clip);
}

DEVICE_TEST_CASE("Sgd kernels keep their guarantees", "[conformance][update]") {
  check_on_lists(stream, /*can_be_exact=*/true, sgd_case);
}

DEVICE_TEST_CASE("AdamW kernels keep their guarantees", "[conformance][update]") {
  check_on_lists(stream, /*can_be_exact=*/false, adamw_case);
}

DEVICE_TEST_CASE("Adagrad kernels keep their guarantees", "[conformance][update]") {
  check_on_lists(stream, /*can_be_exact=*/false, adagrad_case);
}

}  // namespace
}  // namespace dlops::test
