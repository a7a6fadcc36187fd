#include <cmath>

#include "contract/pinned.hpp"
#include "cuda/runtime.hpp"
#include "support/training.hpp"
#include "support/user_kernel.hpp"

namespace dlops::test {
namespace {

/// Takes three steps by replay and three directly, each at a new learning rate.
void check_replayed_training(Policy policy, bool warm) {
  INFO(to_string(policy) << (warm ? ", warm" : ", cold"));
  const Stream direct_stream{gpu()};
  const Training direct{direct_stream};
  const Training replayed{direct_stream};
  const Stream stream{gpu()};
  if (warm) {
    direct.step(direct_stream, policy);
    replayed.step(stream, policy);
  }
  const RawGraph graph{stream, [&] { replayed.step(stream, policy); }};
  CHECK(replayed.steps_taken(stream) == (warm ? 1 : 0));

  for (const float rate : {3e-3F, 1e-3F, 2e-4F}) {
    INFO("learning rate " << rate);
    replayed.set_learning_rate(stream, rate);
    graph.replay();
    direct.set_learning_rate(direct_stream, rate);
    direct.step(direct_stream, policy);
    if (policy == Policy::Safe) {
      REQUIRE(difference(replayed.state(stream), direct.state(direct_stream)) == "");
    } else {
      REQUIRE(std::abs(replayed.loss(stream) - direct.loss(direct_stream)) < 1e-4);
    }
  }
  CHECK(replayed.steps_taken(stream) == (warm ? 4 : 3));
}

TEST_CASE("Replays of a Safe training step equal direct calls", "[cuda][gpu]") {
  for (const bool warm : {false, true}) check_replayed_training(Policy::Safe, warm);
}

TEST_CASE("A Fast training step can be captured", "[cuda][gpu]") {
  for (const bool warm : {false, true}) check_replayed_training(Policy::Fast, warm);
}

TEST_CASE("Every op can be captured as the first on its stream", "[cuda][gpu]") {
  for (const Pinned& problem : pinned_problems()) {
    for (const Placement placement : {Placement::packed, Placement::stepped}) {
      INFO(problem.name << ", " << to_string(placement));
      const Stream stream{gpu()};
      Stage stage{stream, all_placed(placement)};
      const AnyOp op = problem.on(stage);
      const RawGraph graph{stream, [&] { run_any(stream, op, {.policy = Policy::Safe}); }};
      REQUIRE(stage.untouched());
      for (int replay = 0; replay < 2; ++replay) {
        stage.reset();
        graph.replay();
        REQUIRE(hash_of(stage) == problem.committed_hash());
      }
    }
  }
}

TEST_CASE("A graph keeps a long list that its caller has since dropped", "[cuda][gpu]") {
  constexpr int tensors = 700;
  const Stream stream{gpu()};
  Stage stage{stream};
  const TensorView weights = stage.update("weights", filled({tensors, 3}, 5));
  const ConstTensorView gradient = stage.input("gradient", filled({1, 3}, 1));
  const auto step = [&](const TensorView& rows) {
    std::vector<SgdParameter> parameters(tensors);
    for (int i = 0; i < tensors; ++i) parameters[i] = {rows.slice(0, i, i + 1), gradient};
    run(stream, Sgd{.parameters = parameters, .learning_rate = 1.0, .skip_nonfinite = true});
  };
  const RawGraph graph{stream, [&] { step(weights); }};
  step(stage.update("other weights", Array{weights.shape()}));
  graph.replay();
  graph.replay();
  const Results results = stage.collect();
  CHECK(difference(results[0].values, filled(weights.shape(), 3)) == "");
  CHECK(difference(results[1].values, filled(weights.shape(), -1)) == "");
}

TEST_CASE("A graph still replays after its stream has needed more scratch", "[cuda][gpu]") {
  const Stream stream{gpu()};
  const Stream direct_stream{gpu()};
  const Training replayed{stream};
  const Training direct{direct_stream};
  replayed.step(stream);
  const RawGraph graph{stream, [&] { replayed.step(stream); }};

  // A kernel of our own is sure to ask for more, however thrifty the built-in ones become.
  const auto added = scoped_kernel<Fill>(
      {.name = "greedy",
       .device = DeviceKind::cuda,
       .scratch_bytes = [](const Fill&, const Stream&) { return std::size_t{256} << 20; },
       .launch =
           [](const Fill&, const Stream& on, std::span<std::byte> scratch) {
             require_success(cudaMemsetAsync(scratch.data(), 0xFF, scratch.size(), handle_of(on)));
           }});
  const Tensor out{{1}, DType::f32, stream};
  run(stream, Fill{out}, {.policy = Policy::Fast, .kernel = "greedy"});
  // If the old scratch was freed, one of these is likely to be in its place.
  Stage bystanders{stream};
  for (std::int64_t size = 1 << 8; size <= 1 << 21; size *= 2)
    bystanders.output("bystander", {size});

  graph.replay();
  for (int step = 0; step < 2; ++step) direct.step(direct_stream);
  CHECK(difference(replayed.state(stream), direct.state(direct_stream)) == "");
  CHECK(bystanders.untouched());
}

}  // namespace
}  // namespace dlops::test
