#include "conformance/check.hpp"
#include "conformance/lines.hpp"

namespace dlops::test {
namespace {

/// Draws the options that all losses have. `terms` is the shape of the unreduced loss.
template <class Loss>
Loss with_reduction(Loss op, Builder& builder, const Dims& terms) {
  using enum Reduction;
  op.reduction = builder.enumerator("reduction", {none, sum, mean, mean});
  if (op.reduction == mean && (builder.exact() || builder.rng().one_in(3))) {
    op.divisor = builder.scalar("divisor", builder.choose("divisor", {8}, {37.5, 0.3}));
  }
  op.loss_scale = builder.loss_scale();
  const Dims shape = op.reduction == none ? terms : builder.one_element();
  if (!builder.rng().one_in(6)) op.loss = builder.stage().output("loss", shape);
  if (builder.rng().one_in(2)) op.grad_loss = builder.input("grad_loss", shape);
  return op;
}

Array labels(Builder& builder, const Dims& rows, std::int64_t classes, std::int64_t ignore_index) {
  Rng& rng = builder.rng();
  Array array = whole_numbers(rng, rows, 0, classes - 1, rng.pick({DType::i32, DType::i64}));
  const std::int64_t odds = rng.pick({1, 3, 3, 3, 10, 10, 1 << 30, 1 << 30, 1 << 30, 1 << 30});
  for (std::int64_t i = 0; i < array.size(); ++i) {
    if (rng.one_in(odds)) array.set(i, static_cast<double>(ignore_index));
  }
  return array;
}

Array probabilities(Builder& builder, const Dims& shape, std::int64_t classes) {
  Array array = builder.values(shape, 0, 2 / static_cast<double>(classes));
  for (std::int64_t i = 0; i < array.size(); ++i) {
    if (builder.rng().one_in(4)) array.set(i, 0);
  }
  return array;
}

/// The shape of the targets, and the number of classes.
std::pair<Dims, std::int64_t> rows_and_classes(const Dims& shape) {
  const int class_axis = shape.size() == 1 ? 0 : 1;
  Dims rows;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (axis != class_axis) rows.push_back(shape[axis]);
  }
  return {rows, shape[class_axis]};
}

CrossEntropy cross_entropy(Builder& builder, const Dims& shape) {
  const auto [rows, classes] = rows_and_classes(shape);
  CrossEntropy op{.logits = builder.input("logits", shape, -8, 8),
                  .grad_logits = builder.optional_gradient("grad_logits", shape),
                  .label_smoothing = builder.choose("label_smoothing", {0, 0, 0, 0.1, 0.1, 1})};
  if (builder.flag("probabilities", 3)) {
    op.target = builder.stage().input("target", probabilities(builder, shape, classes));
    op.grad_target = builder.optional_gradient("grad_target", shape);
  } else {
    op.ignore_index = builder.note("ignore_index", builder.rng().pick({-100, -100, 0, 1 << 20}));
    op.target = builder.stage().input("target", labels(builder, rows, classes, op.ignore_index));
  }
  if (builder.rng().one_in(2)) op.class_weight = builder.input("class_weight", {classes}, 0.25, 2);
  return with_reduction(op, builder, rows);
}

MseLoss mse_case(Builder& builder, const Dims& shape) {
  return with_reduction(MseLoss{.input = builder.input("input", shape),
                                .target = builder.input("target", shape),
                                .grad_input = builder.optional_gradient("grad_input", shape),
                                .grad_target = builder.optional_gradient("grad_target", shape)},
                        builder, shape);
}

NllLoss nll_case(Builder& builder, const Dims& shape, const Gradient& grad_input) {
  const auto [rows, classes] = rows_and_classes(shape);
  NllLoss op{.input = builder.input("input", shape, -8, 0),
             .grad_input = grad_input,
             .ignore_index = builder.note("ignore_index", builder.rng().pick({-100, 0, 1 << 20}))};
  op.target = builder.stage().input("target", labels(builder, rows, classes, op.ignore_index));
  if (builder.rng().one_in(2)) op.class_weight = builder.input("class_weight", {classes}, 0.25, 2);
  return with_reduction(op, builder, rows);
}

BceWithLogits bce_case(Builder& builder, const Dims& shape) {
  Rng& rng = builder.rng();
  const double reach = builder.choose("reach", {0.01, 6, 6, 100});
  BceWithLogits op{.logits = builder.input("logits", shape, -reach, reach),
                   .grad_logits = builder.optional_gradient("grad_logits", shape),
                   .grad_target = builder.optional_gradient("grad_target", shape)};
  op.target = builder.flag("hard")
                  ? builder.stage().input("target", whole_numbers(rng, shape, 0, 1))
                  : builder.input("target", shape, 0, 1);
  if (rng.one_in(2)) op.weight = builder.input("weight", random_reduction(rng, shape), 0.25, 2);
  if (rng.one_in(2))
    op.pos_weight = builder.input("pos_weight", random_reduction(rng, shape), 0.25, 4);
  return with_reduction(op, builder, shape);
}

DEVICE_TEST_CASE("CrossEntropy kernels keep their guarantees", "[conformance][loss]") {
  Rng rng{4};
  std::vector<Dims> shapes{{0, 5}, {0, 5}, {2, 5, 0}, {300, 1000}, {2, 4100, 3}};
  for (const std::int64_t length : sum_lengths()) {
    shapes.emplace_back(rng.between(1, length < 1000 ? 12 : 3), length);
    shapes.emplace_back(length, rng.between(2, length < 5000 ? 11 : 3));
  }
  for (int round = 0; round < 40; ++round) {
    const std::int64_t classes = rng.pick({1, 2, 10, 33, 130});
    const Dims front{rng.between(1, 5), classes};
    shapes.push_back(round % 5 == 0 ? Dims{classes}
                                    : joined(front, random_shape(rng, round % 4, 20)));
  }
  Cases cases{/*can_be_exact=*/false};
  for (const Dims& shape : shapes) {
    cases.add(numel(shape) * element_cost,
              [=](Builder& builder) { return cross_entropy(builder, shape); });
  }
  const auto one_hot = [](const Dims& shape) {
    return [=](Builder& builder) {
      return CrossEntropy{
          .logits =
              builder.stage().input("logits", builder.values(shape, -8, 8), Stage::contiguous),
          .target = builder.stage().input("target", labels(builder, {shape[0]}, shape[1], -100)),
          .loss = builder.stage().output("loss", {}),
          .grad_logits =
              builder.stage().output("grad_logits", shape, DType::f32, Stage::contiguous),
          .reduction = Reduction::sum};
    };
  };
  for (const Dims& shape : shapes_for_each_row_plan)
    cases.add_essential(numel(shape) * element_cost, one_hot(shape));
  for (const Dims& shape : shapes_of_many_rows(stream))
    cases.add(numel(shape) * element_cost, one_hot(shape));
  check_conformance<CrossEntropy>(stream, cases);
}

DEVICE_TEST_CASE("MseLoss kernels keep their guarantees", "[conformance][loss]") {
  Cases cases{/*can_be_exact=*/true};
  for (const Dims& shape : elementwise_shapes()) {
    cases.add(numel(shape) * element_cost,
              [=](Builder& builder) { return mse_case(builder, shape); });
  }
  // A tree of three levels of 4,096.
  const Dims longest{(4096 * 4096) + 5000};
  cases.add_huge(numel(longest) * element_cost, Numbers::real, 0, [=](Builder& builder) {
    const ConstTensorView values = builder.input("values", {longest[0] + 1});
    return MseLoss{.input = values.slice(0, 0, longest[0]),
                   .target = values.slice(0, 1, longest[0] + 1),
                   .loss = builder.stage().output("loss", {})};
  });
  check_conformance<MseLoss>(stream, cases);
}

DEVICE_TEST_CASE("NllLoss kernels keep their guarantees", "[conformance][loss]") {
  Cases cases{/*can_be_exact=*/true};
  std::vector<Dims> packed(shapes_for_each_tile.begin(), shapes_for_each_tile.end());
  packed.insert(packed.end(), shapes_for_each_row_plan.begin(), shapes_for_each_row_plan.end());
  for (const Dims& shape : packed) {
    cases.add_essential(numel(shape) * element_cost, [=](Builder& builder) {
      return nll_case(builder, shape,
                      builder.stage().output("grad_input", shape, DType::f32, Stage::contiguous));
    });
  }
  // No gradient, and more rows than one block adds.
  cases.add_essential(5000 * element_cost,
                      [](Builder& builder) { return nll_case(builder, {2500, 2}, {}); });
  Rng rng{5};
  std::vector<Dims> shapes{{0, 5}, {2, 5, 0}, {1}, {7}, {5000, 4}, {1, 40003}};
  for (int round = 0; round < 24; ++round) {
    const Dims front{rng.between(1, 20), rng.pick({1, 2, 10, 33})};
    shapes.push_back(joined(front, random_shape(rng, round % 4, 20)));
  }
  for (const Dims& shape : shapes) {
    cases.add(numel(shape) * element_cost, [=](Builder& builder) {
      return nll_case(builder, shape, builder.optional_gradient("grad_input", shape));
    });
  }
  check_conformance<NllLoss>(stream, cases);
}

DEVICE_TEST_CASE("BceWithLogits kernels keep their guarantees", "[conformance][loss]") {
  Cases cases{/*can_be_exact=*/false};
  // Every view at once, on one block and on several.
  for (const Dims& shape : {Dims{9, 7}, Dims{7, 700}}) {
    for (const Reduction reduction : {Reduction::none, Reduction::mean}) {
      cases.add_essential(numel(shape) * element_cost, [=](Builder& builder) {
        const Dims loss = reduction == Reduction::none ? shape : Dims{};
        return BceWithLogits{.logits = builder.input("logits", shape, -8, 8),
                             .target = builder.input("target", shape, 0, 1),
                             .loss = builder.stage().output("loss", loss),
                             .grad_logits = builder.stage().output("grad_logits", shape),
                             .reduction = reduction,
                             .weight = builder.input("weight", {shape[0], 1}, 0.25, 2),
                             .pos_weight = builder.input("pos_weight", {shape[1]}, 0.25, 4),
                             .grad_loss = builder.input("grad_loss", loss),
                             .grad_target = accumulate(builder.update("grad_target", shape))};
      });
    }
  }
  for (const Dims& shape : few_elementwise_shapes()) {
    cases.add(numel(shape) * element_cost,
              [=](Builder& builder) { return bce_case(builder, shape); });
  }
  check_conformance<BceWithLogits>(stream, cases);
}

}  // namespace
}  // namespace dlops::test
