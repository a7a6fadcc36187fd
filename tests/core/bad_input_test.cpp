#include "support/errors.hpp"

namespace dlops::test {
namespace {

/// A new tensor, which serves as an input or as an output.
TensorView fresh(Stage& stage, const Dims& shape, DType dtype = DType::f32) {
  return stage.update("tensor", filled(shape, 1, dtype));
}

template <class Enum>
constexpr auto unknown = static_cast<Enum>(99);

DEVICE_TEST_CASE("Gemm names a bad argument", "[errors]") {
  Stage stage{stream};
  const Variations gemm{stage,
                        Gemm{fresh(stage, {2, 3}), fresh(stage, {3, 4}), fresh(stage, {2, 4})}};
  gemm.refused(&Gemm::a, {}, "a");
  gemm.refused(&Gemm::c, {}, "c");
  gemm.refused(&Gemm::a, fresh(stage, {3}), "a", {"[3]"});
  gemm.refused(&Gemm::a, fresh(stage, {2, 3}, DType::i32), "a", {"i32"});
  gemm.refused(&Gemm::b, fresh(stage, {5, 4}), "b", {"5", "3"});
  gemm.refused(&Gemm::b, fresh(stage, {7, 3, 4}), "b", {"[7, 3, 4]"});
  gemm.refused(&Gemm::c, fresh(stage, {4, 2}), "c", {"[4, 2]", "[2, 4]"});
  gemm.refused(&Gemm::transpose_b, true, "b", {"4", "3"});
  gemm.refused(&Gemm::alpha, nan, "alpha");
  gemm.refused(&Gemm::beta, 1e300, "beta");
  const Variations batched{
      stage, Gemm{fresh(stage, {1, 2, 3}), fresh(stage, {3, 4}), fresh(stage, {5, 2, 4})}};
  batched.refused(&Gemm::a, fresh(stage, {7, 2, 3}), "a", {"batch axes", "[7, 2, 3]", "[5, 2, 4]"});
}

DEVICE_TEST_CASE("A view on another device is refused before it is read", "[errors]") {
  Stage stage{stream};
  const Device other = stream.device() == Device::cpu() ? Device::cuda() : Device::cpu();
  const float value = 0;
  const ConstTensorView stranger{&value, {1}, other};
  const Variations dropout{stage, Dropout{fresh(stage, {1}), fresh(stage, {1})}};
  dropout.refused(&Dropout::x, stranger, "x", {"cpu", "cuda:0"});
  dropout.refused(&Dropout::p, stranger, "p", {"cpu", "cuda:0"});
}

DEVICE_TEST_CASE("DenseForward names a bad argument", "[errors]") {
  Stage stage{stream};
  const Variations dense{stage, DenseForward{.x = fresh(stage, {2, 3}),
                                             .weight = fresh(stage, {4, 3}),
                                             .y = fresh(stage, {2, 4})}};
  dense.refused(&DenseForward::x, fresh(stage, {}), "x");
  dense.refused(&DenseForward::weight, {}, "weight");
  dense.refused(&DenseForward::weight, fresh(stage, {3, 4}), "weight", {"[3, 4]", "[2, 3]"});
  dense.refused(&DenseForward::weight, fresh(stage, {1, 4, 3}), "weight", {"[1, 4, 3]"});
  dense.refused(&DenseForward::bias, fresh(stage, {5}), "bias", {"[5]", "[4]"});
  dense.refused(&DenseForward::y, fresh(stage, {3, 4}), "y", {"[3, 4]", "[2, 4]"});
  dense.refused(&DenseForward::preactivation, fresh(stage, {8}), "preactivation", {"[8]"});
  dense.refused(&DenseForward::activation, unknown<Activation>, "activation", {"99"});
}

DEVICE_TEST_CASE("DenseBackward names a bad or missing argument", "[errors]") {
  Stage stage{stream};
  const Variations dense{stage, DenseBackward{.x = fresh(stage, {2, 3}),
                                              .weight = fresh(stage, {4, 3}),
                                              .grad_y = fresh(stage, {2, 4}),
                                              .grad_x = fresh(stage, {2, 3}),
                                              .grad_weight = fresh(stage, {4, 3})}};
  dense.refused(&DenseBackward::grad_y, {}, "grad_y");
  dense.refused(&DenseBackward::x, {}, "x");
  dense.refused(&DenseBackward::weight, {}, "weight");
  dense.refused(&DenseBackward::activation, Activation::relu, "y");
  dense.refused(&DenseBackward::activation, Activation::gelu, "preactivation");
  dense.refused(&DenseBackward::x, fresh(stage, {5, 3}), "x", {"[5, 3]"});
  dense.refused(&DenseBackward::grad_x, fresh(stage, {2, 5}), "grad_x", {"[2, 5]", "[2, 3]"});
  dense.refused(&DenseBackward::grad_weight, fresh(stage, {3, 4}), "grad_weight", {"[3, 4]"});
  dense.refused(&DenseBackward::grad_bias, fresh(stage, {3}), "grad_bias", {"[3]", "[4]"});
}

/// The options that all losses have. `valid` is a mean.
template <class Loss>
void check_loss_options(Stage& stage, const Loss& valid) {
  const Variations loss{stage, valid};
  loss.refused(&Loss::target, {}, "target");
  loss.refused(&Loss::target, fresh(stage, {2, 4}), "target", {"[2, 4]", "[2, 3]"});
  loss.refused(&Loss::loss, fresh(stage, {2}), "loss", {"[2]"});
  loss.refused(&Loss::grad_loss, fresh(stage, {2}), "grad_loss", {"[2]"});
  loss.refused(&Loss::reduction, Reduction::none, "loss", {"[]"});
  loss.refused(&Loss::reduction, unknown<Reduction>, "reduction", {"99"});
  loss.refused(&Loss::divisor, -1.0, "divisor", {"-1"});
  loss.refused(&Loss::loss_scale, -2.0, "loss_scale", {"-2"});
  Variations{stage, with(valid, &Loss::reduction, Reduction::sum)}.refused(&Loss::divisor, 2.0,
                                                                           "divisor");
}

DEVICE_TEST_CASE("CrossEntropy names a bad argument", "[errors]") {
  Stage stage{stream};
  const CrossEntropy valid{fresh(stage, {2, 3}), fresh(stage, {2}, DType::i64), fresh(stage, {})};
  check_loss_options(stage, valid);
  const Variations loss{stage, valid};
  loss.refused(&CrossEntropy::logits, fresh(stage, {}), "logits");
  loss.refused(&CrossEntropy::logits, fresh(stage, {2, 0}), "logits", {"[2, 0]"});
  loss.refused(&CrossEntropy::target, fresh(stage, {5}, DType::i32), "target", {"[5]", "[2]"});
  loss.refused(&CrossEntropy::class_weight, fresh(stage, {2}), "class_weight", {"[2]", "[3]"});
  loss.refused(&CrossEntropy::grad_logits, fresh(stage, {3, 2}), "grad_logits", {"[3, 2]"});
  loss.refused(&CrossEntropy::grad_target, fresh(stage, {2, 3}), "grad_target");
  loss.refused(&CrossEntropy::label_smoothing, 1.5, "label_smoothing", {"1.5"});
}

DEVICE_TEST_CASE("NllLoss names a bad argument", "[errors]") {
  Stage stage{stream};
  const NllLoss valid{fresh(stage, {2, 3}), fresh(stage, {2}, DType::i64), fresh(stage, {})};
  check_loss_options(stage, valid);
  const Variations loss{stage, valid};
  loss.refused(&NllLoss::input, fresh(stage, {}), "input");
  loss.refused(&NllLoss::input, fresh(stage, {2, 0}), "input", {"[2, 0]"});
  loss.refused(&NllLoss::target, fresh(stage, {2}), "target", {"f32", "i64"});
  loss.refused(&NllLoss::target, fresh(stage, {5}, DType::i32), "target", {"[5]", "[2]"});
  loss.refused(&NllLoss::class_weight, fresh(stage, {2}), "class_weight", {"[2]", "[3]"});
  loss.refused(&NllLoss::grad_input, fresh(stage, {3, 2}), "grad_input", {"[3, 2]"});
}

DEVICE_TEST_CASE("BceWithLogits names a bad argument", "[errors]") {
  Stage stage{stream};
  const BceWithLogits valid{fresh(stage, {2, 3}), fresh(stage, {2, 3}), fresh(stage, {})};
  check_loss_options(stage, valid);
  const Variations loss{stage, valid};
  loss.refused(&BceWithLogits::logits, {}, "logits");
  loss.refused(&BceWithLogits::target, fresh(stage, {2, 3}, DType::i64), "target", {"i64"});
  loss.refused(&BceWithLogits::weight, fresh(stage, {2}), "weight", {"[2]", "[2, 3]"});
  loss.refused(&BceWithLogits::weight, fresh(stage, {3}, DType::i32), "weight", {"i32"});
  loss.refused(&BceWithLogits::pos_weight, fresh(stage, {1, 2, 3}), "pos_weight", {"[1, 2, 3]"});
  loss.refused(&BceWithLogits::grad_logits, fresh(stage, {3}), "grad_logits", {"[3]"});
  loss.refused(&BceWithLogits::grad_target, fresh(stage, {3}), "grad_target", {"[3]"});
}

DEVICE_TEST_CASE("The activations name a bad argument", "[errors]") {
  Stage stage{stream};
  const TensorView x = fresh(stage, {3, 3});
  const Variations forward{stage, ActivationForward{x, fresh(stage, {3, 3})}};
  forward.refused(&ActivationForward::x, {}, "x");
  forward.refused(&ActivationForward::x, fresh(stage, {3, 3}, DType::i32), "x", {"i32"});
  forward.refused(&ActivationForward::y, fresh(stage, {9}), "y", {"[9]", "[3, 3]"});
  forward.refused(&ActivationForward::y, x.transpose(), "y", {"overlaps", "x"});
  forward.refused(&ActivationForward::activation, unknown<Activation>, "activation", {"99"});

  const Variations backward{stage, ActivationBackward{.grad_y = x, .grad_x = fresh(stage, {3, 3})}};
  backward.refused(&ActivationBackward::grad_y, {}, "grad_y");
  backward.refused(&ActivationBackward::activation, Activation::gelu, "x", {"gelu"});
  backward.refused(&ActivationBackward::activation, Activation::relu, "y", {"relu"});
  backward.refused(&ActivationBackward::activation, unknown<Activation>, "activation", {"99"});
  backward.refused(&ActivationBackward::y, fresh(stage, {3}), "y", {"[3]", "[3, 3]"});
  backward.refused(&ActivationBackward::grad_x, fresh(stage, {3}), "grad_x", {"[3]"});
}

DEVICE_TEST_CASE("LogSoftmax names a bad argument", "[errors]") {
  Stage stage{stream};
  const TensorView x = fresh(stage, {2, 3});
  const Variations forward{stage, LogSoftmaxForward{x, fresh(stage, {2, 3})}};
  forward.refused(&LogSoftmaxForward::x, fresh(stage, {}), "x", {"[]"});
  forward.refused(&LogSoftmaxForward::y, fresh(stage, {3, 2}), "y", {"[3, 2]", "[2, 3]"});
  forward.refused(&LogSoftmaxForward::y, x, "y", {"overlaps"});
  forward.refused(&LogSoftmaxForward::axis, 2, "axis", {"2", "[2, 3]"});
  forward.refused(&LogSoftmaxForward::axis, -3, "axis", {"-3"});

  const Variations backward{stage, LogSoftmaxBackward{x, x, fresh(stage, {2, 3})}};
  backward.refused(&LogSoftmaxBackward::y, {}, "y");
  backward.refused(&LogSoftmaxBackward::grad_y, fresh(stage, {3}), "grad_y", {"[3]"});
  backward.refused(&LogSoftmaxBackward::grad_x, fresh(stage, {3}), "grad_x", {"[3]"});
  backward.refused(&LogSoftmaxBackward::axis, 7, "axis", {"7"});
}

DEVICE_TEST_CASE("Sum names a bad argument", "[errors]") {
  Stage stage{stream};
  const Sum valid{fresh(stage, {2, 3}), fresh(stage, {3})};
  const Variations sum{stage, valid};
  sum.refused(&Sum::x, fresh(stage, {2, 3}, DType::i64), "x", {"i64"});
  sum.refused(&Sum::y, {}, "y");
  sum.refused(&Sum::y, fresh(stage, {2}), "y", {"[2]", "[2, 3]"});
  sum.refused(&Sum::y, fresh(stage, {1, 1, 3}), "y", {"[1, 1, 3]"});
  sum.refused(&Sum::divisor, 2.0, "divisor", {"mean"});
  Variations{stage, with(valid, &Sum::mean, true)}.refused(&Sum::divisor, -1.0, "divisor", {"-1"});
}

DEVICE_TEST_CASE("MseLoss names a bad argument", "[errors]") {
  Stage stage{stream};
  const MseLoss valid{fresh(stage, {2, 3}), fresh(stage, {2, 3}), fresh(stage, {})};
  check_loss_options(stage, valid);
  const Variations loss{stage, valid};
  loss.refused(&MseLoss::input, {}, "input");
  loss.refused(&MseLoss::grad_input, fresh(stage, {6}), "grad_input", {"[6]"});
  loss.refused(&MseLoss::grad_target, fresh(stage, {6}), "grad_target", {"[6]"});
}

DEVICE_TEST_CASE("Dropout names a bad argument", "[errors]") {
  Stage stage{stream};
  const Variations dropout{stage, Dropout{fresh(stage, {4}), fresh(stage, {4})}};
  dropout.refused(&Dropout::x, {}, "x");
  dropout.refused(&Dropout::y, fresh(stage, {5}), "y", {"[5]", "[4]"});
  for (const double p : {-0.1, 1.1, nan}) dropout.refused(&Dropout::p, p, "p");
  dropout.refused(&Dropout::axes, DropoutAxes::sample_step, "x", {"[4]"});
  dropout.refused(&Dropout::key, {.call = -1}, "call", {"-1"});
  dropout.refused(&Dropout::first_sample, -3, "first_sample", {"-3"});
  dropout.refused(&Dropout::first_step, std::int64_t{1} << 32, "first_step", {"4294967296"});
}

DEVICE_TEST_CASE("The fills and Copy name a bad argument", "[errors]") {
  Stage stage{stream};
  const Variations uniform{stage, FillUniform{fresh(stage, {4})}};
  uniform.refused(&FillUniform::out, fresh(stage, {4}, DType::i32), "out", {"i32"});
  uniform.refused(&FillUniform::high, -2, "high", {"-2"});
  uniform.refused(&FillUniform::low, -inf, "low");

  const Variations normal{stage, FillNormal{fresh(stage, {4})}};
  normal.refused(&FillNormal::out, {}, "out");
  normal.refused(&FillNormal::mean, nan, "mean");
  normal.refused(&FillNormal::stddev, -1, "stddev", {"-1"});

  const Variations fill{stage, Fill{fresh(stage, {4}, DType::i32)}};
  for (const double value : {0.5, 0x1p31, nan}) fill.refused(&Fill::value, value, "value", {"i32"});

  const Variations copy{stage, Copy{fresh(stage, {4}), fresh(stage, {4})}};
  copy.refused(&Copy::source, {}, "source");
  copy.refused(&Copy::destination, fresh(stage, {2, 2}), "destination", {"[2, 2]", "[4]"});
  copy.refused(&Copy::destination, fresh(stage, {4}, DType::i32), "destination", {"i32", "f32"});
}

DEVICE_TEST_CASE("ClipGradNorm names a bad argument", "[errors]") {
  Stage stage{stream};
  const TensorView good = fresh(stage, {4});
  const Variations clip{stage, ClipGradNorm{stage.keep<TensorView>({good})}};
  clip.refused(&ClipGradNorm::gradients, stage.keep<TensorView>({good, {}}), "gradients[1]");
  clip.refused(&ClipGradNorm::max_norm, -1.0, "max_norm", {"-1"});
  clip.refused(&ClipGradNorm::norm, fresh(stage, {2}), "norm", {"[2]"});
  clip.refused(&ClipGradNorm::norm_type, unknown<Norm>, "norm_type", {"99"});
  clip.refused(&ClipGradNorm::loss_scale, 0.0, "loss_scale");
}

/// What all optimizers have. The bad parameter comes second, so the first must not be updated.
template <class Optimizer, class MakeParameter>
Variations<Optimizer> check_optimizer(Stage& stage, Optimizer valid, MakeParameter parameter) {
  using Parameter = decltype(parameter());
  valid.parameters = stage.keep<Parameter>({parameter()});
  const Variations optimizer{stage, valid};
  const auto second_with = [&](auto field, const TensorView& view) {
    return stage.keep<Parameter>({parameter(), with(parameter(), field, view)});
  };
  optimizer.refused(&Optimizer::parameters, second_with(&Parameter::weight, {}),
                    "parameters[1].weight");
  optimizer.refused(&Optimizer::parameters, second_with(&Parameter::gradient, fresh(stage, {5})),
                    "parameters[1].gradient", {"[5]", "[4]"});
  optimizer.refused(&Optimizer::learning_rate, -0.5, "learning_rate", {"-0.5"});
  optimizer.refused(&Optimizer::weight_decay, nan, "weight_decay");
  optimizer.refused(&Optimizer::loss_scale, inf, "loss_scale");
  optimizer.refused(&Optimizer::step, fresh(stage, {}, DType::i32), "step", {"i64", "i32"});
  optimizer.refused(&Optimizer::skipped, fresh(stage, {2}, DType::i32), "skipped", {"[2]"});
  return optimizer;
}

DEVICE_TEST_CASE("Sgd names a bad argument", "[errors]") {
  Stage stage{stream};
  const auto parameter = [&] { return SgdParameter{fresh(stage, {4}), fresh(stage, {4})}; };
  const auto sgd = check_optimizer(stage, Sgd{}, parameter);
  sgd.refused(&Sgd::momentum, 0.9, "momentum_buffer");
  sgd.refused(&Sgd::momentum, -0.9, "momentum", {"-0.9"});
  sgd.refused(&Sgd::nesterov, true, "nesterov");
  Variations{stage, Sgd{.momentum = 0.9}}.refused(&Sgd::dampening, 0.5, "step", {"dampening"});
}

DEVICE_TEST_CASE("AdamW names a bad argument", "[errors]") {
  Stage stage{stream};
  const auto parameter = [&] {
    return AdamWParameter{fresh(stage, {4}), fresh(stage, {4}), fresh(stage, {4}),
                          fresh(stage, {4})};
  };
  const auto adamw = check_optimizer(stage, AdamW{.step = fresh(stage, {}, DType::i64)}, parameter);
  adamw.refused(&AdamW::step, {}, "step");
  adamw.refused(&AdamW::beta1, 1.0, "beta1", {"1"});
  adamw.refused(&AdamW::beta2, -0.5, "beta2", {"-0.5"});
  adamw.refused(&AdamW::eps, -1.0, "eps", {"-1"});
  adamw.refused(&AdamW::parameters,
                stage.keep<AdamWParameter>({with(parameter(), &AdamWParameter::exp_avg_sq, {})}),
                "parameters[0].exp_avg_sq");
}

DEVICE_TEST_CASE("Adagrad names a bad argument", "[errors]") {
  Stage stage{stream};
  const auto parameter = [&] {
    return AdagradParameter{fresh(stage, {4}), fresh(stage, {4}), fresh(stage, {4})};
  };
  const auto adagrad = check_optimizer(stage, Adagrad{}, parameter);
  adagrad.refused(&Adagrad::lr_decay, 0.5, "step", {"lr_decay"});
  adagrad.refused(&Adagrad::lr_decay, -0.5, "lr_decay", {"-0.5"});
  adagrad.refused(&Adagrad::eps, -1.0, "eps", {"-1"});
  adagrad.refused(&Adagrad::parameters,
                  stage.keep<AdagradParameter>({with(parameter(), &AdagradParameter::sum, {})}),
                  "parameters[0].sum");
}

/// Each op that computes, with its real tensors from `tensor`.
template <class MakeTensor>
std::vector<AnyOp> computing_ops(Stage& stage, MakeTensor tensor) {
  const TensorView ids = fresh(stage, {2}, DType::i64);
  return {
      Gemm{tensor(), tensor(), tensor()},
      DenseForward{.x = tensor(), .weight = tensor(), .y = tensor()},
      DenseBackward{.weight = tensor(), .grad_y = tensor(), .grad_x = tensor()},
      CrossEntropy{.logits = tensor(), .target = tensor(), .grad_logits = tensor()},
      MseLoss{.input = tensor(), .target = tensor(), .grad_input = tensor()},
      NllLoss{.input = tensor(), .target = ids, .grad_input = tensor()},
      BceWithLogits{.logits = tensor(),
                    .target = tensor(),
                    .grad_logits = tensor(),
                    .weight = tensor(),
                    .pos_weight = tensor(),
                    .grad_target = tensor()},
      ActivationForward{tensor(), tensor()},
      ActivationBackward{tensor(), tensor(), tensor(), tensor()},
      LogSoftmaxForward{tensor(), tensor()},
      LogSoftmaxBackward{tensor(), tensor(), tensor()},
      Sum{tensor(), tensor()},
      Adagrad{stage.keep<AdagradParameter>({{tensor(), tensor(), tensor()}})},
      Dropout{tensor(), tensor()},
      FillUniform{tensor()},
      FillNormal{tensor()},
      ClipGradNorm{stage.keep<TensorView>({tensor(), tensor()})},
      Sgd{stage.keep<SgdParameter>({{tensor(), tensor(), tensor()}})},
      AdamW{stage.keep<AdamWParameter>({{tensor(), tensor(), tensor(), tensor(), tensor()}}),
            fresh(stage, {}, DType::i64)},
      EmbeddingForward{ids, tensor(), tensor()},
      EmbeddingBackward{ids,
                        tensor(),
                        tensor(),
                        {2, fresh(stage, {2}, DType::i64), tensor(), fresh(stage, {}, DType::i64)},
                        {tensor(), RowAdagrad{tensor()}}},
      EmbeddingRenorm{ids, tensor()},
      EmbeddingBagForward{.ids = fresh(stage, {2, 2}, DType::i32),
                          .weight = tensor(),
                          .y = tensor(),
                          .mode = BagMode::sum,
                          .per_sample_weights = tensor()},
      EmbeddingBagBackward{.ids = fresh(stage, {2, 2}, DType::i32),
                           .grad_y = tensor(),
                           .mode = BagMode::sum,
                           .weight = tensor(),
                           .grad_per_sample_weights = tensor()}};
}

DEVICE_TEST_CASE("Any one tensor of a dtype that no kernel takes is Unsupported", "[errors]") {
  Stage stage{stream};
  int made = 0;
  int odd_one = -1;
  const auto tensor = [&] {
    return fresh(stage, {2, 2}, made++ == odd_one ? DType::f64 : DType::f32);
  };
  for (const AnyOp& op : computing_ops(stage, tensor)) REQUIRE(supports_any(stream, op));
  for (const int tensors = made; ++odd_one < tensors;) {
    INFO("tensor " << odd_one);
    made = 0;
    std::vector<AnyOp> ops = computing_ops(stage, tensor);
    std::erase_if(ops, [&](const AnyOp& op) { return supports_any(stream, op, fast); });
    REQUIRE(ops.size() == 1);
    check_throws<Unsupported>({name_of(ops[0]), "f32", "f64"}, [&] { run_any(stream, ops[0]); });
  }
  check_throws({"Fill", "70000", "f16"},
               [&] { run(stream, Fill{fresh(stage, {2}, DType::f16), 7e4}); });
  CHECK(stage.untouched());
}

}  // namespace
}  // namespace dlops::test
