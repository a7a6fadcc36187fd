// The Fast policy on a GPU: its choices, and its kernels on values that the conformance suite
// holds only Safe's to.

#include <cmath>

#include "cuda/runtime.hpp"
#include "support/errors.hpp"
#include "support/stage.hpp"
#include "support/user_kernel.hpp"
#include "support/warnings.hpp"

namespace dlops::test {
namespace {

struct Layer {
  [[nodiscard]] DenseForward on(Stage& stage) const {
    return {.x = stage.input("x", x),
            .weight = stage.input("weight", weight),
            .bias = stage.input("bias", bias),
            .y = stage.output("y", {rows, columns}),
            .activation = activation};
  }

  /// The largest error against float64, over the sum of its terms' sizes.
  [[nodiscard]] double error_of(const Array& y) const {
    double largest = 0;
    for (std::int64_t i = 0; i < y.size(); i += (y.size() / 4000) | 1) {
      double sum = bias[i % columns];
      double size = std::abs(sum);
      for (std::int64_t k = 0; k < terms; ++k) {
        const double term = x[(i / columns * terms) + k] * weight[(i % columns * terms) + k];
        sum += term;
        size += std::abs(term);
      }
      const double error = std::abs(y[i] - sum) / size;
      largest = std::isnan(error) ? inf : std::max(largest, error);
    }
    return largest;
  }

  std::int64_t rows, columns, terms;
  double x_scale = 1, weight_scale = 1, low = -1;
  Activation activation = Activation::none;
  Rng rng{1};
  Array x = uniform(rng, {rows, terms}, low* x_scale, x_scale);
  Array weight = uniform(rng, {columns, terms}, low* weight_scale, weight_scale);
  Array bias = uniform(rng, {columns}, 0, x_scale* weight_scale);
};

/// Calls `check(y)` with the result of each kernel that Fast may choose by default.
template <class Check>
void for_each_candidate(const Layer& layer, const Precision& precision, const Check& check) {
  Stage stage{Stream{gpu()}, all_placed(Placement::packed), 0, precision};
  const DenseForward op = layer.on(stage);
  for (const KernelInfo& kernel : list_kernels<DenseForward>()) {
    const RunOptions forced{.policy = Policy::Fast, .kernel = kernel.name};
    if (!supports(stage.stream(), op, forced)) continue;
    INFO(kernel.name);
    CHECK(kernel.math != Math::tf32);
    stage.reset();
    run(stage.stream(), op, forced);
    check(stage.collect().front().values);
  }
}

TEST_CASE("Fast keeps f32's accuracy at every scale", "[cuda][gpu][tiles]") {
  for (const auto& [x_scale, weight_scale] : {std::pair{1.0, 1.0},
                                              {0x1p55, 0x1p55},
                                              {3e38, 0x1p-20},
                                              {0x1p-120, 0x1p100},
                                              {0x1p-140, 0x1p100},
                                              {0x1p-55, 0x1p-55}}) {
    INFO(x_scale << " by " << weight_scale);
    const Layer layer{136, 264, 200, x_scale, weight_scale};
    for_each_candidate(layer, {}, [&](const Array& y) { CHECK(layer.error_of(y) < 0x1p-21); });
  }
}

TEST_CASE("Fast's error does not pile up where all terms are positive", "[cuda][gpu]") {
  const Layer layer{32, 48, 8200, 1, 1, 0};
  for_each_candidate(layer, {}, [&](const Array& y) { CHECK(layer.error_of(y) < 0x1p-17); });
}

TEST_CASE("Fast is accurate where blocks share the last tiles", "[cuda][gpu]") {
  const Layer layer{1530, 1500, 330};
  for_each_candidate(layer, {}, [&](const Array& y) { CHECK(layer.error_of(y) < 0x1p-21); });
}

TEST_CASE("Fast has infinities and NaNs where Safe has them", "[cuda][gpu]") {
  for (const DType dtype : {DType::f32, DType::bf16, DType::f16}) {
    for (const Activation activation : {Activation::none, Activation::relu}) {
      Layer layer{.rows = 64, .columns = 64, .terms = 64, .activation = activation};
      layer.x.set(3, nan);
      layer.x.set(70, inf);
      layer.weight.set(200, -inf);
      Stage host{Stream{}, all_placed(Placement::packed), 0, {dtype}};
      run(host.stream(), layer.on(host), safe);
      const Array wanted = host.collect().front().values;
      for_each_candidate(layer, {dtype}, [&](const Array& y) {
        int wrong = 0;
        for (std::int64_t i = 0; i < y.size(); ++i) {
          const bool is_same = y[i] == wanted[i] || (std::isnan(y[i]) && std::isnan(wanted[i]));
          wrong += !is_same && !(std::abs(y[i] - wanted[i]) < 0.1);
        }
        CHECK(wrong == 0);
      });
    }
  }
}

TEST_CASE("No candidate fails on a preactivation that goes through scratch", "[cuda][gpu]") {
  const Warnings warnings;
  const Stream stream{gpu()};
  const auto zeros = [&](const Dims& shape) { return Tensor::zeros(shape, DType::bf16, stream); };
  const Tensor x = zeros({4, 16, 64}), weight = zeros({64, 64}), y = zeros({4, 16, 64});
  const Tensor longer = zeros({4, 20, 64});
  run(stream,
      DenseForward{.x = x,
                   .weight = weight,
                   .y = y,
                   .activation = Activation::relu,
                   .preactivation = longer.slice(1, 0, 16)},
      fast);
  CHECK(warnings.empty());
}

TEST_CASE("On a GPU, Fast chooses neither a slow kernel nor a wrong one", "[cuda][gpu]") {
  const Warnings warnings;
  const auto planted = [](const char* name, int repeats) {
    return scoped_kernel(
        Kernel<DenseForward>{.name = name,
                             .device = DeviceKind::cuda,
                             .launch = [=](const DenseForward& op, const Stream& stream, auto) {
                               if (repeats == 0) run(stream, Fill{op.y, 1});
                               for (int i = 0; i < repeats; ++i) run(stream, op, safe);
                             }});
  };
  const auto slow = planted("slow", 8);
  const auto wrong = planted("wrong", 0);
  const Layer layer{128, 256, 4096};
  Stage stage{Stream{gpu()}};
  const DenseForward op = layer.on(stage);
  run(stage.stream(), op, fast);
  CHECK(layer.error_of(stage.collect().front().values) < 0x1p-21);
  const Explanation explanation = explain(stage.stream(), op, fast);
  check_mentions(reason_against(explanation, "slow"), {"not faster"});
  check_mentions(reason_against(explanation, "wrong"), {"quarantined"});
  REQUIRE(warnings.size() == 1);
  check_mentions(warnings[0], {"wrong", "quarantined"});
}

TEST_CASE("A capture takes what Fast knows, in the scratch that it asked for", "[cuda][gpu]") {
  clear_tuning();
  const Layer layer{256, 512, 1024};
  Stage stage{Stream{gpu()}};
  const DenseForward op = layer.on(stage);
  const GuardedScratch scratch{stage.stream(), scratch_bytes(stage.stream(), op, fast), 1};
  const RunOptions options{.policy = Policy::Fast, .scratch = scratch.span()};
  for (const bool is_tuned : {false, true}) {
    if (is_tuned) run(stage.stream(), op, options);
    stage.reset();
    const RawGraph graph{stage.stream(), [&] { run(stage.stream(), op, options); }};
    graph.replay();
    CHECK(layer.error_of(stage.collect().front().values) < 0x1p-21);
    const std::string reasons = to_string(explain(stage.stream(), op, fast));
    CHECK((reasons.find("not been timed") == std::string::npos) == is_tuned);
  }
  scratch.check();
}

}  // namespace
}  // namespace dlops::test
