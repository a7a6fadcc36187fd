// The reference derives its gradients by hand. Central differences of the forward pass show that
// they are the gradients of what the library computes.

#include <cmath>
#include <deque>
#include <functional>

#include "support/any_op.hpp"
#include "support/catch.hpp"
#include "support/lstm.hpp"

namespace dlops::test {
namespace {

/// A tensor to differentiate by.
struct Variable {
  Variable(Stage& stage, const char* label, const Array& start)
      : name(label),
        values(start),
        view(stage.update(label, start)),
        gradient(stage.output(label, start.shape())) {}

  const char* name;
  Array values;
  TensorView view;
  TensorView gradient;
};

/// Checks the gradient of the sum of `output * upstream`, where `forward` writes `output`.
void check_gradient(const Stream& stream, const AnyOp& forward, const ConstTensorView& output,
                    const Array& upstream, const Variable& variable) {
  constexpr double step = 0x1p-7;
  const auto objective_at = [&](std::int64_t index, double shift) {
    Array moved = variable.values;
    moved.set(index, moved[index] + shift);
    upload(stream, moved.view(), variable.view);
    run_any(stream, forward);
    const Array result = downloaded(stream, output);
    double total = 0;
    for (std::int64_t i = 0; i < result.size(); ++i) total += result[i] * upstream[i];
    return total;
  };
  const Array gradient = downloaded(stream, variable.gradient);
  for (std::int64_t i = 0; i < gradient.size(); ++i) {
    const double slope = (objective_at(i, step) - objective_at(i, -step)) / (2 * step);
    INFO(variable.name << gradient.position(i) << " is " << gradient[i] << ", not " << slope);
    REQUIRE(std::abs(gradient[i] - slope) < 5e-4 * (1 + std::abs(slope)));
  }
  upload(stream, variable.values.view(), variable.view);
}

DEVICE_TEST_CASE("DenseBackward matches finite differences", "[gradients]") {
  using enum Activation;
  for (const Activation activation : {none, relu, gelu, gelu_tanh, tanh, sigmoid}) {
    INFO("activation " << static_cast<int>(activation));
    Rng rng{1};
    Stage stage{stream};
    // Whole products and half-way biases keep ReLU's input away from its kink.
    const auto draw = [&](const Dims& shape) {
      return activation == relu ? whole_numbers(rng, shape, -2, 2) : uniform(rng, shape);
    };
    const Variable x{stage, "x", draw({2, 2, 4})};
    const Variable weight{stage, "weight", draw({3, 4})};
    const Variable bias{stage, "bias", array_of({3}, {0.5, -0.5, 1.5})};
    const Array upstream = uniform(rng, {2, 2, 3});
    const DenseForward forward{.x = x.view,
                               .weight = weight.view,
                               .bias = bias.view,
                               .y = stage.output("y", upstream.shape()),
                               .activation = activation,
                               .preactivation = stage.output("z", upstream.shape())};
    run(stream, forward);
    run(stream, DenseBackward{.x = x.view,
                              .weight = weight.view,
                              .y = forward.y,
                              .grad_y = stage.input("grad_y", upstream),
                              .grad_x = x.gradient,
                              .grad_weight = weight.gradient,
                              .grad_bias = bias.gradient,
                              .activation = activation,
                              .preactivation = forward.preactivation});
    for (const Variable* variable : {&x, &weight, &bias}) {
      check_gradient(stream, forward, forward.y, upstream, *variable);
    }
  }
}

/// Checks a loss under each reduction. `terms` is the shape of the unreduced loss.
template <class Loss>
void check_loss(Stage& stage, Loss op, const Dims& terms,
                std::initializer_list<const Variable*> variables) {
  Rng rng{2};
  for (const Reduction reduction : {Reduction::none, Reduction::sum, Reduction::mean}) {
    INFO("reduction " << static_cast<int>(reduction));
    const Array upstream = uniform(rng, reduction == Reduction::none ? terms : Dims{}, 0.5, 1);
    op.reduction = reduction;
    op.loss = stage.output("loss", upstream.shape());
    op.grad_loss = stage.input("grad_loss", upstream);
    for (const Variable* variable : variables) {
      run(stage.stream(), op);
      check_gradient(stage.stream(), op, op.loss, upstream, *variable);
    }
  }
}

DEVICE_TEST_CASE("CrossEntropy's gradients match finite differences", "[gradients]") {
  Rng rng{3};
  Stage stage{stream};
  const Variable logits{stage, "logits", uniform(rng, {2, 3, 2}, -2, 2)};
  const Variable target{stage, "target", uniform(rng, {2, 3, 2}, 0.1, 0.6)};
  CrossEntropy op{.logits = logits.view,
                  .target = stage.input("labels", array_of({2, 2}, {2, -100, 0, 1}, DType::i64)),
                  .grad_logits = logits.gradient,
                  .class_weight = stage.input("class_weight", array_of({3}, {0.5, 1, 1.5})),
                  .label_smoothing = 0.2};
  check_loss(stage, op, {2, 2}, {&logits});
  op.target = target.view;
  op.grad_target = target.gradient;
  check_loss(stage, op, {2, 2}, {&logits, &target});
}

DEVICE_TEST_CASE("MseLoss's gradients match finite differences", "[gradients]") {
  Rng rng{4};
  Stage stage{stream};
  const Variable input{stage, "input", uniform(rng, {2, 3})};
  const Variable target{stage, "target", uniform(rng, {2, 3})};
  const MseLoss op{.input = input.view,
                   .target = target.view,
                   .grad_input = input.gradient,
                   .grad_target = target.gradient};
  check_loss(stage, op, {2, 3}, {&input, &target});
}

DEVICE_TEST_CASE("NllLoss's gradient matches finite differences", "[gradients]") {
  Rng rng{8};
  Stage stage{stream};
  const Variable input{stage, "input", uniform(rng, {2, 3, 2}, -2, 0)};
  const NllLoss op{.input = input.view,
                   .target = stage.input("labels", array_of({2, 2}, {2, -100, 0, 1}, DType::i64)),
                   .grad_input = input.gradient,
                   .class_weight = stage.input("class_weight", array_of({3}, {0.5, 1, 1.5}))};
  check_loss(stage, op, {2, 2}, {&input});
}

DEVICE_TEST_CASE("BceWithLogits's gradients match finite differences", "[gradients]") {
  Rng rng{9};
  Stage stage{stream};
  const Variable logits{stage, "logits", array_of({2, 3}, {-2, 0, 1.5, 0.3, -0.6, 3})};
  const Variable target{stage, "target", uniform(rng, {2, 3}, 0.1, 0.9)};
  const BceWithLogits op{.logits = logits.view,
                         .target = target.view,
                         .grad_logits = logits.gradient,
                         .weight = stage.input("weight", array_of({2, 1}, {0.5, 1.25})),
                         .pos_weight = stage.input("pos_weight", array_of({3}, {0.5, 1, 2})),
                         .grad_target = target.gradient};
  check_loss(stage, op, {2, 3}, {&logits, &target});
}

DEVICE_TEST_CASE("ActivationBackward matches finite differences", "[gradients]") {
  using enum Activation;
  for (const Activation activation : {none, relu, gelu, gelu_tanh, tanh, sigmoid}) {
    INFO("activation " << static_cast<int>(activation));
    Rng rng{10};
    Stage stage{stream};
    const Variable x{stage, "x", array_of({5}, {-2.5, -0.7, 0.1, 0.9, 3})};
    const Array upstream = uniform(rng, {5});
    const ActivationForward forward{x.view, stage.output("y", {5}), activation};
    run(stream, forward);
    run(stream, ActivationBackward{x.view, forward.y, stage.input("grad_y", upstream), x.gradient,
                                   activation});
    check_gradient(stream, forward, forward.y, upstream, x);
  }
}

DEVICE_TEST_CASE("LogSoftmaxBackward matches finite differences", "[gradients]") {
  for (const int axis : {0, 1, -1}) {
    INFO("axis " << axis);
    Rng rng{11};
    Stage stage{stream};
    const Variable x{stage, "x", uniform(rng, {2, 3, 2}, -2, 2)};
    const Array upstream = uniform(rng, {2, 3, 2});
    const LogSoftmaxForward forward{x.view, stage.output("y", upstream.shape()), axis};
    run(stream, forward);
    run(stream, LogSoftmaxBackward{forward.y, stage.input("grad_y", upstream), x.gradient, axis});
    check_gradient(stream, forward, forward.y, upstream, x);
  }
}

DEVICE_TEST_CASE("Sum is the gradient of a broadcast", "[gradients]") {
  Rng rng{12};
  Stage stage{stream};
  const Variable x{stage, "x", uniform(rng, {3, 1})};
  const Array upstream = uniform(rng, {2, 3, 4});
  const Copy forward{
      ConstTensorView{x.view.data<float>(), upstream.shape(), {0, 1, 0}, stream.device()},
      stage.output("y", upstream.shape())};
  run(stream, Sum{stage.input("grad_y", upstream), x.gradient});
  check_gradient(stream, forward, forward.destination, upstream, x);
}

DEVICE_TEST_CASE("Dropout is its own backward pass", "[gradients]") {
  Rng rng{5};
  Stage stage{stream};
  const Variable x{stage, "x", uniform(rng, {3, 7})};
  const Array upstream = uniform(rng, {3, 7});
  const Dropout forward{.x = x.view, .y = stage.output("y", {3, 7}), .p = 0.3, .key = {.seed = 8}};
  run(stream,
      with(with(forward, &Dropout::x, stage.input("grad_y", upstream)), &Dropout::y, x.gradient));
  check_gradient(stream, forward, forward.y, upstream, x);
}

DEVICE_TEST_CASE("EmbeddingBackward matches finite differences", "[embedding]") {
  Rng rng{6};
  Stage stage{stream};
  const Variable weight{stage, "weight", uniform(rng, {4, 2})};
  const Array upstream = uniform(rng, {2, 3, 2});
  const EmbeddingForward forward{
      .ids = stage.input("ids", array_of({2, 3}, {3, 0, 3, 1, 3, 0}, DType::i64)),
      .weight = weight.view,
      .y = stage.output("y", upstream.shape())};
  run(stream, EmbeddingBackward{forward.ids, stage.input("grad_y", upstream), weight.gradient});
  check_gradient(stream, forward, forward.y, upstream, weight);
}

DEVICE_TEST_CASE("EmbeddingBagBackward matches finite differences", "[embedding]") {
  for (const BagMode mode : {BagMode::sum, BagMode::mean, BagMode::max}) {
    INFO("mode " << static_cast<int>(mode));
    Rng rng{7};
    Stage stage{stream};
    // No two rows are close, so that a small step changes no maximum.
    const Variable weight{stage, "weight",
                          array_of({4, 2}, {0.1, 0.9, 0.5, -0.3, 2, 2, -0.7, 0.4})};
    const Variable factors{stage, "per_sample_weights", uniform(rng, {8})};
    const Array upstream = uniform(rng, {4, 2});
    EmbeddingBagForward forward{
        .ids = stage.input("ids", array_of({8}, {3, 0, 3, 2, 1, 2, 0, 3}, DType::i64)),
        .offsets = stage.input("offsets", array_of({4}, {0, 4, 4, 7}, DType::i64)),
        .weight = weight.view,
        .y = stage.output("y", upstream.shape()),
        .mode = mode,
        .padding_idx = 2};
    if (mode == BagMode::sum) forward.per_sample_weights = factors.view;
    if (mode == BagMode::max) forward.max_positions = stage.output("positions", {4, 2}, DType::i32);
    run(stream, forward);
    run(stream, EmbeddingBagBackward{.ids = forward.ids,
                                     .offsets = forward.offsets,
                                     .grad_y = stage.input("grad_y", upstream),
                                     .grad_weight = weight.gradient,
                                     .mode = mode,
                                     .padding_idx = forward.padding_idx,
                                     .per_sample_weights = forward.per_sample_weights,
                                     .max_positions = forward.max_positions,
                                     .weight = weight.view,
                                     .grad_per_sample_weights =
                                         mode == BagMode::sum ? factors.gradient : TensorView{}});
    check_gradient(stream, forward, forward.y, upstream, weight);
    if (mode == BagMode::sum) check_gradient(stream, forward, forward.y, upstream, factors);
  }
}

DEVICE_TEST_CASE("LstmBackward matches finite differences", "[gradients]") {
  for (const std::int64_t projection : {0, 2}) {
    Rng rng{6};
    LstmProblem problem{{3, 2, 2, 3, 2, projection, true}, rng};
    problem.lengths = array_of({2}, {2, 3}, DType::i32);
    problem.options = {.dropout = 0.25};
    Stage stage{stream};
    std::deque<Variable> variables;
    const auto vary = [&](const Array& start, ConstTensorView& view, Gradient& gradient) {
      view = variables.emplace_back(stage, "variable", start).view;
      gradient = variables.back().gradient;
    };
    LstmBackward op{.forward = saving(stage, problem.forward_on(stage))};
    vary(problem.x, op.forward.x, op.grad_x);
    vary(*problem.h0, op.forward.h0, op.grad_h0);
    vary(*problem.c0, op.forward.c0, op.grad_c0);
    std::array<LstmWeights, 4> weights;
    std::array<LstmGradients, 4> gradients;
    for (std::size_t cell = 0; cell < weights.size(); ++cell) {
      for (std::size_t field = 0; field < problem.weights[cell].size(); ++field) {
        vary(*problem.weights[cell][field], weights[cell].*lstm_weight_fields[field],
             gradients[cell].*lstm_gradient_fields[field]);
      }
    }
    op.forward.weights = weights;
    op.grad_weights = gradients;

    for (const auto& [output, upstream_field] : {std::pair{op.forward.y, &LstmBackward::grad_y},
                                                 {op.forward.hn, &LstmBackward::grad_hn},
                                                 {op.forward.cn, &LstmBackward::grad_cn}}) {
      const Array upstream = uniform(rng, output.shape());
      run(stream, op.forward);
      run(stream, with(op, upstream_field, stage.input("upstream", upstream)));
      for (const Variable& variable : variables)
        check_gradient(stream, op.forward, output, upstream, variable);
    }
  }
}

}  // namespace
}  // namespace dlops::test
