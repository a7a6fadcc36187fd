// Losses at the ends of their range, and ops that must have the bits of other ops.

#include <cmath>

#include "support/catch.hpp"
#include "support/stage.hpp"

namespace dlops::test {
namespace {

DEVICE_TEST_CASE("LogSoftmax and NllLoss give CrossEntropy's loss bits", "[pitfalls]") {
  for (const Dims& rows : {Dims{40}, Dims{3, 20}}) {
    for (const Reduction reduction : {Reduction::none, Reduction::mean}) {
      Rng rng{1};
      Stage stage{stream};
      const Dims shape = rows.size() == 1 ? Dims{40, 300} : Dims{3, 300, 20};
      const Dims loss = reduction == Reduction::none ? rows : Dims{};
      const CrossEntropy fused{
          .logits = stage.input("logits", uniform(rng, shape, -30, 30)),
          .target = stage.input("target", whole_numbers(rng, rows, 0, 9, DType::i64)),
          .loss = stage.output("fused", loss),
          .reduction = reduction,
          .class_weight = stage.input("class_weight", uniform(rng, {300}, 0.5, 2)),
          .ignore_index = 3};
      const LogSoftmaxForward first{fused.logits, stage.output("y", shape), 1};
      const NllLoss second{.input = first.y,
                           .target = fused.target,
                           .loss = stage.output("apart", loss),
                           .reduction = reduction,
                           .class_weight = fused.class_weight,
                           .ignore_index = fused.ignore_index};
      run(stream, fused);
      run(stream, first);
      run(stream, second);
      CHECK(difference(downloaded(stream, second.loss), downloaded(stream, fused.loss)) == "");
    }
  }
}

DEVICE_TEST_CASE("LogSoftmax takes masked and huge logits", "[pitfalls]") {
  Stage stage{stream};
  const Array logits = array_of({3, 3}, {-inf, 5, -inf, 3e38, 0, -1e30, 1, nan, 2});
  const LogSoftmaxForward op{stage.input("x", logits), stage.output("y", {3, 3})};
  run(stream, op);
  CHECK(difference(downloaded(stream, op.y),
                   array_of({3, 3}, {-inf, 0, -inf, 0, -3e38, -3e38, nan, nan, nan})) == "");
}

DEVICE_TEST_CASE("BceWithLogits keeps tiny losses, and takes infinite logits", "[pitfalls]") {
  Stage stage{stream};
  const BceWithLogits op{
      .logits = stage.input("logits", array_of({8}, {60, -20, inf, -inf, inf, -inf, 1e30, -200})),
      .target = stage.input("target", array_of({8}, {1, 0, 1, 0, 0, 1, 0, 1})),
      .loss = stage.output("loss", {8}),
      .grad_logits = stage.output("grad_logits", {8}),
      .reduction = Reduction::none};
  run(stream, op);
  const Array loss = downloaded(stream, op.loss);
  const Array gradient = downloaded(stream, op.grad_logits);
  CHECK(std::abs((loss[0] / std::exp(-60)) - 1) < 3e-7);
  CHECK(std::abs((loss[1] / std::exp(-20)) - 1) < 3e-7);
  CHECK(difference(loss, array_of({8}, {loss[0], loss[1], 0, 0, inf, inf, 1e30, 200})) == "");
  CHECK(difference(gradient, array_of({8}, {-loss[0], loss[1], 0, 0, 1, -1, 1, -1})) == "");
}

DEVICE_TEST_CASE("A sum over nothing is +0, and a mean NaN", "[pitfalls]") {
  for (const bool mean : {false, true}) {
    Stage stage{stream};
    const Sum op{stage.input("x", Array{{2, 0}}), stage.output("y", {2, 1}), mean};
    run(stream, op);
    CHECK(difference(downloaded(stream, op.y), filled({2, 1}, mean ? nan : 0)) == "");
  }
}

DEVICE_TEST_CASE("Adagrad on a table's gradient has RowAdagrad's bits", "[pitfalls]") {
  Rng rng{2};
  const Array weights = uniform(rng, {4, 9}), sums = uniform(rng, {4, 9}, 0, 1);
  const Array gradient = uniform(rng, {4, 9}), step = filled({}, 7, DType::i64);
  Stage dense{stream}, fused{stream};
  const AdagradParameter parameters[]{{dense.update("weight", weights),
                                       dense.input("gradient", gradient),
                                       dense.update("sum", sums)}};
  run(stream,
      Adagrad{.parameters = parameters, .step = dense.update("step", step), .lr_decay = 0.3});
  run(stream, EmbeddingBackward{.ids = fused.input("ids", array_of({4}, {0, 1, 2, 3}, DType::i32)),
                                .grad_y = fused.input("gradient", gradient),
                                .update = {.weight = fused.update("weight", weights),
                                           .optimizer = RowAdagrad{.sum = fused.update("sum", sums),
                                                                   .lr_decay = 0.3},
                                           .step = fused.update("step", step)}});
  CHECK_FALSE(dense.untouched());
  CHECK(difference(dense.collect(), fused.collect()) == "");
}

DEVICE_TEST_CASE("A backward op whose gradient is not wanted writes nothing", "[pitfalls]") {
  Stage stage{stream};
  const ConstTensorView y = stage.input("y", filled({2, 3}, -1));
  run(stream, ActivationBackward{.y = y, .grad_y = y, .activation = Activation::tanh});
  run(stream, LogSoftmaxBackward{.y = y, .grad_y = y});
  CHECK(stage.untouched());
}

}  // namespace
}  // namespace dlops::test
