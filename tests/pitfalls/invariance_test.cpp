// What Safe's bits must not depend on: layout, batch, threads, and other work.

#include <future>

#include "contract/pinned.hpp"
#include "support/catch.hpp"
#include "support/settings.hpp"
#include "support/training.hpp"

namespace dlops::test {
namespace {

DEVICE_TEST_CASE("Moving, transposing or slicing any one tensor changes no bit", "[pitfalls]") {
  using enum Placement;
  for (const Pinned& problem : pinned_problems()) {
    for (std::size_t moved = 0, tensors = 1; moved < tensors; ++moved) {
      for (const Placement placement : {offset, transposed, sliced, odd_strides}) {
        if (light_pass() && placement != transposed) continue;
        Stage stage{stream,
                    [&](std::size_t tensor, Rng&) { return tensor == moved ? placement : packed; }};
        run_any(stream, problem.on(stage), safe);
        tensors = stage.tensors();
        INFO(problem.name << ": " << stage.describe());
        REQUIRE(hash_of(stage) == problem.committed_hash());
      }
    }
  }
}

/// A layer's output and input gradient for some rows of one batch.
class DenseRows {
 public:
  DenseRows(const Stream& stream, std::int64_t batch, std::int64_t in, std::int64_t out)
      : stage_(stream),
        x_(stage_.input("x", uniform(rng_, {batch, in}))),
        weight_(stage_.input("weight", uniform(rng_, {out, in}, -0.1, 0.1))),
        bias_(stage_.input("bias", uniform(rng_, {out}))),
        grad_y_(stage_.input("grad_y", uniform(rng_, {batch, out}))) {
    stream.synchronize();
  }

  /// Computes the rows [begin, end), and returns the results for `row`.
  [[nodiscard]] Results row_of(const Stream& stream, std::int64_t row, std::int64_t begin,
                               std::int64_t end) const {
    const Tensor y{{end - begin, weight_.size(0)}, DType::f32, stream};
    const Tensor grad_x{{end - begin, weight_.size(1)}, DType::f32, stream};
    run(stream, DenseForward{x_.slice(0, begin, end), weight_, bias_, y, Activation::tanh}, safe);
    run(stream,
        DenseBackward{.weight = weight_,
                      .y = y,
                      .grad_y = grad_y_.slice(0, begin, end),
                      .grad_x = grad_x.view(),
                      .activation = Activation::tanh},
        safe);
    const auto picked = [&](const TensorView& view) {
      return downloaded(stream, view.slice(0, row - begin, row - begin + 1));
    };
    return {{"y", nullptr, picked(y)}, {"grad_x", nullptr, picked(grad_x)}};
  }

 private:
  Rng rng_{1};
  Stage stage_;
  ConstTensorView x_, weight_, bias_, grad_y_;
};

DEVICE_TEST_CASE("A row of Dense is the same alone and in any batch", "[pitfalls]") {
  const DenseRows layer{stream, 130, 1000, 1000};
  const Results alone = layer.row_of(stream, 1, 1, 2);
  for (const std::int64_t batch : {2, 5, 16, 33, 130}) {
    INFO("batch " << batch);
    CHECK(difference(layer.row_of(stream, 1, 0, batch), alone) == "");
  }
}

TEST_CASE("Dense is the same on 1 and 6 threads", "[pitfalls][cpu]") {
  const Stream one = with_threads(Stream{}, 1);
  const Stream six = with_threads(one, 6);
  const DenseRows layer{one, 200, 56, 444};
  for (const std::int64_t batch : {1, 33, 200}) {
    for (const std::int64_t row : {std::int64_t{0}, batch / 2, batch - 1}) {
      CHECK(difference(layer.row_of(six, row, 0, batch), layer.row_of(one, row, 0, batch)) == "");
    }
  }
}

DEVICE_TEST_CASE("A shard's dropout and loss gradient are those of the whole batch", "[pitfalls]") {
  Rng rng{2};
  Stage stage{stream};
  const ConstTensorView x = stage.input("x", uniform(rng, {9, 7, 5}));
  const ConstTensorView labels =
      stage.input("labels", whole_numbers(rng, {9, 5}, 0, 6, DType::i32));
  const auto gradient_of = [&](std::int64_t first) {
    const TensorView logits = stage.output("logits", {9 - first, 7, 5});
    const TensorView gradient = stage.output("gradient", logits.shape());
    run(stream, Dropout{.x = x.slice(0, first, 9), .y = logits, .first_sample = first}, safe);
    run(stream,
        CrossEntropy{.logits = logits,
                     .target = labels.slice(0, first, 9),
                     .grad_logits = gradient,
                     .divisor = 45.0},
        safe);
    return gradient;
  };
  CHECK(difference(downloaded(stream, gradient_of(4)),
                   downloaded(stream, gradient_of(0).slice(0, 4, 9))) == "");
}

DEVICE_TEST_CASE("Training learns, and gives the bits of one CPU thread", "[pitfalls]") {
  const auto train = [](const Stream& on) {
    const Training training{on};
    training.step(on);
    const double first_loss = training.loss(on);
    for (int step = 1; step < 4; ++step) training.step(on);
    CHECK(training.loss(on) < first_loss);
    return training.state(on);
  };
  CHECK(difference(train(with_threads(stream, 3)), train(with_threads(Stream{}, 1))) == "");
}

/// Repeats a product, and returns the first way in which a round differs from the serial one.
class RepeatedProduct {
 public:
  RepeatedProduct(const Stream& stream, std::uint64_t seed, Policy policy)
      : rng_(seed),
        stage_(stream),
        options_{.policy = policy},
        // Whole numbers, so that Fast has one right answer too. The depth calls for scratch.
        op_{stage_.input("a", whole_numbers(rng_, {40, 1500}, -3, 3)),
            stage_.input("b", whole_numbers(rng_, {1500, 50}, -3, 3)),
            stage_.output("c", {40, 50})},
        serial_(round()) {}

  std::string operator()() const {
    std::string found;
    for (int i = 0; i < (light_pass() ? 5 : 100) && found.empty(); ++i)
      found = difference(round(), serial_);
    return found;
  }

 private:
  [[nodiscard]] Array round() const {
    stage_.reset();
    run(stage_.stream(), op_, options_);
    return downloaded(stage_.stream(), op_.c);
  }

  Rng rng_;
  Stage stage_;
  RunOptions options_;
  Gemm op_;
  Array serial_;
};

DEVICE_TEST_CASE("Two threads get their serial results, on a stream each or on one", "[pitfalls]") {
  for (const Policy policy : {Policy::Safe, Policy::Fast}) {
    for (const Stream& second_stream : {Stream{stream.device()}, stream}) {
      const RepeatedProduct first{stream, 1, policy};
      const RepeatedProduct second{second_stream, 2, policy};
      auto elsewhere = std::async(std::launch::async, std::cref(second));
      CHECK(first() == "");
      CHECK(elsewhere.get() == "");
    }
  }
}

}  // namespace
}  // namespace dlops::test
