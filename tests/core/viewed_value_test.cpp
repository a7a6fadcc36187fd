#include "support/errors.hpp"

namespace dlops::test {
namespace {

/// The CPU throws from the op itself, and a GPU later.
void check_reported(const Stream& stream, const AnyOp& op, Words words) {
  check_throws(words, [&] {
    run_any(stream, op);
    stream.synchronize();
  });
  CHECK_NOTHROW(stream.synchronize());
}

DEVICE_TEST_CASE("A bad hyperparameter in a view is an error, and the weights survive",
                 "[errors]") {
  Stage stage{stream};
  const auto ones = [&] { return stage.update("tensor", filled({5}, 1)); };
  const auto view = [&](double value, DType dtype = DType::f32) {
    return stage.update("value", filled({}, value, dtype));
  };
  const AdamW adamw{stage.keep<AdamWParameter>({{ones(), ones(), ones(), ones()}}),
                    view(0, DType::i64)};
  check_reported(stream, with(adamw, &AdamW::loss_scale, view(0)), {"AdamW", "loss_scale", "0"});
  check_reported(stream, with(adamw, &AdamW::learning_rate, view(nan)), {"learning_rate", "nan"});
  check_reported(stream, with(adamw, &AdamW::beta1, view(1, DType::f64)), {"beta1", "1"});
  check_reported(stream, with(adamw, &AdamW::step, view(-1, DType::i64)), {"step", "-1"});
  check_reported(stream,
                 Sgd{.parameters = stage.keep<SgdParameter>({{ones(), ones()}}),
                     .learning_rate = view(0.1),
                     .weight_decay = view(-2)},
                 {"Sgd", "weight_decay", "-2"});
  CHECK(stage.untouched());
  run(stream, adamw);
  CHECK_FALSE(stage.untouched());
}

DEVICE_TEST_CASE("Every op checks the hyperparameters in its views", "[errors]") {
  Stage stage{stream};
  const TensorView x = stage.update("x", filled({2, 3}, 1));
  const Scalar negative = stage.input("value", filled({}, -1));
  check_reported(stream, Dropout{.x = x, .y = x, .p = negative}, {"Dropout", "p", "-1"});
  const Counter late = stage.input("count", filled({}, 0x1p32, DType::i64));
  check_reported(stream,
                 Dropout{.x = x, .y = x, .axes = DropoutAxes::sample_step, .first_step = late},
                 {"first_step", "4294967296"});
  const Counter early = stage.input("count", filled({}, -1, DType::i32));
  check_reported(stream, Dropout{.x = x, .y = x, .first_sample = early}, {"first_sample", "-1"});
  check_reported(stream, ClipGradNorm{stage.keep<TensorView>({x}), negative}, {"max_norm", "-1"});
  check_reported(stream, MseLoss{.input = x, .target = x, .divisor = negative}, {"divisor", "-1"});
  check_reported(stream, BceWithLogits{.logits = x, .target = x, .divisor = negative},
                 {"BceWithLogits", "divisor", "-1"});
  check_reported(stream, Sum{x, stage.output("y", {3}), true, negative}, {"Sum", "divisor", "-1"});
  check_reported(stream, Adagrad{.eps = negative}, {"Adagrad", "eps", "-1"});
  check_reported(stream, CrossEntropy{.logits = x, .target = x, .loss_scale = negative},
                 {"CrossEntropy", "loss_scale", "-1"});
}

}  // namespace
}  // namespace dlops::test
