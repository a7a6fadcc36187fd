#include "support/errors.hpp"
#include "support/labels.hpp"

namespace dlops::test {
namespace {

/// The CPU throws from the op itself, and a GPU later.
IndexError error_of(const Stream& stream, const AnyOp& op) {
  return thrown_by<IndexError>([&] {
    run_any(stream, op);
    stream.synchronize();
  });
}

DEVICE_TEST_CASE("A bad class is an IndexError, after which the stream works", "[errors]") {
  Stage stage{stream};
  const IndexError error =
      error_of(stream, loss_of_labels(stage, array_of({3}, {0, 1, 20}, DType::i64)));
  CHECK(error.position() == 2);
  CHECK(error.value() == 20);
  CHECK(error.limit() == 10);
  check_mentions(error.what(), {"CrossEntropy", "target", "20", "2", "10"});

  CHECK_NOTHROW(stream.synchronize());
  const TensorView weight = stage.update("weight", filled({}, 3));
  const std::array parameters{SgdParameter{weight, stage.input("gradient", filled({}, 1))}};
  run(stream, Sgd{.parameters = parameters, .learning_rate = 1.0});
  CHECK(downloaded(stream, weight)[0] == 2);
}

DEVICE_TEST_CASE("The lowest bad position is reported, and bad rows count as ignored", "[errors]") {
  // 2^32 would be class 0 if it were cut to 32 bits.
  for (const double bad : {10.0, -1.0, 0x1p32}) {
    for (const std::int64_t rows : {5, 900, 20000}) {
      INFO("class " << bad << " among " << rows << " rows");
      Rng rng{1};
      Array labels = whole_numbers(rng, {rows}, 0, 9, DType::i64);
      Array ignored = labels;
      const std::int64_t lowest = rows / 3;
      for (std::int64_t row = lowest; row < rows; row += 2) {
        labels.set(row, row == lowest ? bad : 77);
        ignored.set(row, -100);
      }
      Stage stage{stream, randomly_placed(), rng.bits()};
      const IndexError error = error_of(stream, loss_of_labels(stage, labels));
      CHECK(error.position() == lowest);
      CHECK(static_cast<double>(error.value()) == bad);

      Stage clean{stream};
      run(stream, loss_of_labels(clean, ignored));
      CHECK(difference(stage.collect(), clean.collect()) == "");
    }
  }
}

DEVICE_TEST_CASE("A bad class has its row-major position, whatever the strides", "[errors]") {
  Stage stage{stream, all_placed(Placement::transposed)};
  const CrossEntropy op{
      .logits = stage.input("logits", Array{{2, 4, 3}}),
      .target = stage.input("target", array_of({2, 3}, {0, 1, 4, 9, 1, 2}, DType::i32)),
      .grad_logits = stage.output("grad_logits", {2, 4, 3}),
      .reduction = Reduction::sum};
  const IndexError error = error_of(stream, op);
  CHECK(error.position() == 2);
  CHECK(error.value() == 4);
}

DEVICE_TEST_CASE("NllLoss reports its first bad class, and ignores the bad rows", "[errors]") {
  const auto loss_on = [](Stage& stage, const Array& labels) {
    const CrossEntropy op = loss_of_labels(stage, labels);
    return NllLoss{op.logits, op.target, op.loss, op.grad_logits};
  };
  Stage stage{stream}, clean{stream};
  const IndexError error =
      error_of(stream, loss_on(stage, array_of({5}, {3, 0x1p32, 9, -1, 10}, DType::i64)));
  CHECK(error.position() == 1);
  check_mentions(error.what(), {"NllLoss", "target", "4294967296", "10"});
  run(stream, loss_on(clean, array_of({5}, {3, -100, 9, -100, -100}, DType::i64)));
  CHECK(difference(stage.collect(), clean.collect()) == "");
}

}  // namespace
}  // namespace dlops::test
