// The ways that a GPU takes only for large tensors, beside the CPU.

#include <array>
#include <functional>

#include "support/any_op.hpp"
#include "support/settings.hpp"
#include "support/stage.hpp"

namespace dlops::test {
namespace {

void check_beside_cpu(const std::function<AnyOp(Stage&, Rng&)>& build) {
  const auto results_on = [&](Device device) {
    Rng rng{1};
    Stage stage{Stream{device}};
    run_any(stage.stream(), build(stage, rng), {.policy = Policy::Safe});
    return stage.collect();
  };
  CHECK(difference(results_on(gpu()), results_on(Device::cpu())) == "");
}

TEST_CASE("A large bf16 activation gives the CPU's bits for every value", "[cuda][gpu][tiles]") {
  using enum Activation;
  // Neighbours in size, so that some eights are looked up whole, and a shift through all eights.
  Array values{{(40 * 65537) + 5}, DType::bf16};
  auto* const bits = static_cast<std::uint16_t*>(values.view().data());
  for (std::int64_t i = 0; i < values.size(); ++i) bits[i] = static_cast<std::uint16_t>(i % 65537);
  for (const Activation activation : {gelu, gelu_tanh, tanh, sigmoid}) {
    check_beside_cpu([&](Stage& stage, Rng&) {
      const TensorView x = stage.update("x", values);
      return ActivationForward{
          x, activation == tanh ? x : stage.output("y", values.shape(), DType::bf16), activation};
    });
  }
}

TEST_CASE("Columns with several batches a thread give the CPU's bits", "[cuda][gpu][tiles]") {
  for (const Dims& shape : {Dims{21, 30001}, {143, 16001}, {1101, 1001}, {500'001, 5}}) {
    INFO(shape[0] << " x " << shape[1]);
    check_beside_cpu([&](Stage& stage, Rng& rng) {
      return Sum{stage.input("x", uniform(rng, shape)), stage.output("y", {shape[1]})};
    });
    check_beside_cpu([&](Stage& stage, Rng& rng) {
      return LogSoftmaxForward{stage.input("x", uniform(rng, shape, -8, 8)),
                               stage.output("y", shape), 0};
    });
    check_beside_cpu([&](Stage& stage, Rng& rng) {
      return LogSoftmaxBackward{.y = stage.input("y", uniform(rng, shape, -8, 0)),
                                .grad_y = stage.input("grad_y", uniform(rng, shape)),
                                .grad_x = stage.output("grad_x", shape),
                                .axis = 0};
    });
  }
}

TEST_CASE("CrossEntropy on a few long rows gives the CPU's bits", "[cuda][gpu][tiles]") {
  for (const std::int64_t classes : {70'001, 70'004}) {
    for (const Reduction reduction : {Reduction::none, Reduction::mean}) {
      check_beside_cpu([&](Stage& stage, Rng& rng) {
        const Dims shape{4, classes};
        const auto last = static_cast<double>(classes - 1);
        return CrossEntropy{
            .logits = stage.input("logits", uniform(rng, shape, -8, 8)),
            .target = stage.input("target", array_of({4}, {0, -100, 8192, last}, DType::i64)),
            .loss = stage.output("loss", reduction == Reduction::none ? Dims{4} : Dims{}),
            .grad_logits = stage.output("grad_logits", shape),
            .reduction = reduction};
      });
    }
  }
}

TEST_CASE("NllLoss on long rows gives the CPU's bits", "[cuda][gpu][tiles]") {
  // More rows are cut into longer pieces.
  for (const Dims& shape :
       {Dims{7, 8193}, {7, 8196}, {750, 8193}, {750, 8196}, {1100, 8193}, {1100, 8196}}) {
    for (const bool accumulates : {false, true}) {
      INFO(shape[0] << " x " << shape[1] << (accumulates ? ", accumulated" : ""));
      check_beside_cpu([&](Stage& stage, Rng& rng) {
        Array target{{shape[0]}, DType::i64};
        auto* const labels = static_cast<std::int64_t*>(target.view().data());
        constexpr std::array edges{0, 2047, 2048, 4095, 4096, 8191, 8192, -100};
        for (std::int64_t row = 0; row < shape[0]; ++row)
          labels[row] = edges[static_cast<std::size_t>(row) % edges.size()];
        const Array values = uniform(rng, shape, -8, 0);
        return NllLoss{.input = stage.input("input", values),
                       .target = stage.input("target", target),
                       .loss = stage.output("loss", {}),
                       .grad_input = {accumulates ? stage.update("grad_input", values)
                                                  : stage.output("grad_input", shape),
                                      accumulates}};
      });
    }
  }
}

TEST_CASE("Large batches of thin products give the CPU's bits", "[cuda][gpu][tiles]") {
  struct Sizes {
    std::int64_t batch, m, n, k;
  };
  for (const Sizes& sizes :
       {Sizes{301, 1, 3, 261}, {25, 120, 1, 958}, {140, 1, 1, 4200}, {53, 501, 21, 3}}) {
    check_beside_cpu([&](Stage& stage, Rng& rng) {
      return Gemm{stage.input("a", uniform(rng, {sizes.batch, sizes.m, sizes.k})),
                  stage.input("b", uniform(rng, {sizes.batch, sizes.k, sizes.n})),
                  stage.output("c", {sizes.batch, sizes.m, sizes.n})};
    });
  }
}

TEST_CASE("A large checksum is the CPU's, with and without a NaN", "[cuda][gpu][tiles]") {
  for (const DType dtype : {DType::bf16, DType::f32, DType::f64, DType::i32}) {
    check_beside_cpu([&](Stage& stage, Rng& rng) {
      Array values = whole_numbers(rng, {1'200'001}, -99, 99, dtype);
      if (!is_integer(dtype)) {
        values.set(5000, -nan);
        values.set(9000, -inf);
      }
      return Checksum{stage.input("values", values), stage.output("out", {}, DType::i64)};
    });
  }
}

}  // namespace
}  // namespace dlops::test
