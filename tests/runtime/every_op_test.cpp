// The runtime's features that have to know what each op reads, writes and points to.

#include "contract/pinned.hpp"
#include "runtime/buffers.hpp"
#include "support/errors.hpp"
#include "support/labels.hpp"
#include "support/lstm.hpp"
#include "support/training.hpp"
#include "support/user_kernel.hpp"

namespace dlops::test {
namespace {

DEVICE_TEST_CASE("Every op passes verification, with its usual result", "[runtime]") {
  const auto all = scoped_verification(1);
  for (const Pinned& problem : pinned_problems()) {
    for (const Placement placement : {Placement::packed, Placement::stepped}) {
      INFO(problem.name << ", " << to_string(placement));
      Stage stage{stream, all_placed(placement)};
      run_any(stream, problem.on(stage), {.policy = Policy::Safe});
      REQUIRE(hash_of(stage) == problem.committed_hash());
    }
  }
}

DEVICE_TEST_CASE("Every op replays from a Graph", "[runtime]") {
  for (const Pinned& problem : pinned_problems()) {
    INFO(problem.name);
    Stage stage{stream};
    const AnyOp op = problem.on(stage);
    const Graph graph = Graph::capture(stream, [&] { run_any(stream, op); });
    REQUIRE(stage.untouched());
    for (int replay = 0; replay < 2; ++replay) {
      stage.reset();
      graph.replay();
      REQUIRE(hash_of(stage) == problem.committed_hash());
    }
  }
}

DEVICE_TEST_CASE("Replayed and verified training have the bits of direct calls on the CPU",
                 "[runtime]") {
  const Stream cpu;
  const Training direct{cpu}, replayed{stream}, verified{stream};
  const Graph graph = Graph::capture(stream, [&] { replayed.step(stream); });
  for (const float rate : {3e-3F, 1e-3F, 2e-4F}) {
    direct.set_learning_rate(cpu, rate);
    direct.step(cpu);
    replayed.set_learning_rate(stream, rate);
    graph.replay();
    const auto all = scoped_verification(1);
    verified.set_learning_rate(stream, rate);
    verified.step(stream);
  }
  CHECK(replayed.steps_taken(stream) == 3);
  CHECK(difference(replayed.state(stream), direct.state(cpu)) == "");
  CHECK(difference(verified.state(stream), direct.state(cpu)) == "");
}

DEVICE_TEST_CASE("A Graph keeps a list that its caller has since dropped", "[runtime]") {
  Stage stage{stream};
  const TensorView weights = stage.update("weights", filled({3}, 5));
  const ConstTensorView gradient = stage.input("gradient", filled({3}, 1));
  const Graph graph = Graph::capture(stream, [&] {
    std::vector<SgdParameter> parameters{{weights, gradient}};
    run(stream, Sgd{.parameters = parameters, .learning_rate = 1.0});
    parameters[0] = {};
  });
  graph.replay();
  CHECK(difference(stage.collect()[0].values, filled({3}, 4)) == "");
}

DEVICE_TEST_CASE("A bad index surfaces by a future's get, replayed or verified", "[runtime]") {
  Stage stage{stream};
  const CrossEntropy op = loss_of_labels(stage, array_of({2}, {1, 40}, DType::i64));
  const Graph graph = Graph::capture(stream, [&] { run(stream, op); });
  const auto all = scoped_verification(1);
  for (const bool replays : {true, false}) {
    CHECK(thrown_by<IndexError>([&] {
            replays ? graph.replay() : run(stream, op);
            return item_async<float>(stream, op.loss).get();
          }).value() == 40);
    CHECK_NOTHROW(stream.synchronize());
  }
}

DEVICE_TEST_CASE("A bad index in a graph's branch stops its update, and reaches its stream",
                 "[runtime]") {
  Stage stage{stream}, model{stream};
  const CrossEntropy loss = loss_of_labels(stage, array_of({2}, {1, 40}, DType::i64));
  const SgdParameter parameters[]{
      {model.update("weights", filled({3}, 5)), model.input("gradient", filled({3}, 1))}};
  const Stream side{stream.device()};
  const Graph graph = Graph::capture(stream, [&] {
    side.wait(stream.record());
    run(side, loss);
    stream.wait(side.record());
    run(stream, Sgd{.parameters = parameters, .learning_rate = 1.0});
  });
  CHECK(thrown_by<IndexError>([&] {
          graph.replay();
          stream.synchronize();
        }).value() == 40);
  CHECK(model.untouched());
  CHECK_NOTHROW(side.synchronize());
}

DEVICE_TEST_CASE("Verifying a table's update needs room for its touched rows only", "[runtime]") {
  constexpr std::int64_t rows = 200'000, width = 8;
  const auto weights_after_updates = [&](double fraction, DType id_type) {
    Rng rng{1};
    Stage stage{stream, all_placed(Placement::stepped)};
    const ConstTensorView ids = stage.input("ids", array_of({4}, {7, rows - 1, 7, 0}, id_type));
    const ConstTensorView bad_ids = stage.input("bad", array_of({4}, {7, rows, -1, 0}, id_type));
    const ConstTensorView grad_y = stage.input("grad_y", uniform(rng, {4, width}));
    const Tensor weight = Tensor::zeros({rows, width}, DType::f32, stream);
    const Tensor sum = Tensor::zeros({rows, width}, DType::f32, stream);
    EmbeddingBackward op{.ids = ids, .grad_y = grad_y, .update = {weight, RowAdagrad{sum}}};
    run(stream, op);
    stream.synchronize();
    const auto room = scoped_room(MemoryPool::of(stream.device()), 4 * mebibyte);
    const auto chosen = scoped_verification(fraction);
    const std::uint64_t allocations = MemoryPool::of(stream.device()).stats().allocations;
    run(stream, op);
    CHECK((MemoryPool::of(stream.device()).stats().allocations > allocations) == (fraction > 0));
    run(stream, EmbeddingRenorm{ids, weight, 1e-3});
    op.ids = bad_ids;
    CHECK(thrown_by<IndexError>([&] {
            run(stream, op);
            stream.synchronize();
          }).value() == rows);
    return std::pair{checksum(stream, weight), checksum(stream, sum)};
  };
  for (const DType id_type : {DType::i32, DType::i64})
    CHECK(weights_after_updates(1, id_type) == weights_after_updates(0, id_type));
}

DEVICE_TEST_CASE("A warm training step takes nothing from the system", "[runtime]") {
  const Training training{stream};
  const auto step = [&] {
    training.set_learning_rate(stream, 1e-3F);
    training.step(stream);
    static_cast<void>(training.loss(stream));
    return MemoryPool::of(stream.device()).stats().system_allocations +
           MemoryPool::pinned(stream.device()).stats().system_allocations;
  };
  const std::uint64_t warm = step();
  CHECK(step() == warm);
}

DEVICE_TEST_CASE("Verifying a kernel adds no scratch for the ops that it runs", "[runtime]") {
  Rng rng{1};
  Stage stage{stream};
  const LstmForward inner = LstmProblem{{64, 16, 2, 64}, rng}.forward_on(stage);
  const auto added = scoped_kernel(
      Kernel<Fill>{.name = "outer",
                   .device = stream.device().kind,
                   .guarantee = Guarantee::portable,
                   .launch = [&](const Fill&, const Stream& on, auto) { run(on, inner); }});
  const Tensor out{{4}, DType::f32, stream};
  const auto in_use_after = [&](double fraction) {
    const auto scope = scoped_verification(fraction);
    run(stream, Fill{out});
    stream.synchronize();
    return MemoryPool::of(stream.device()).stats().in_use;
  };
  const std::size_t plain = in_use_after(0);
  CHECK(in_use_after(1) - plain < scratch_bytes(stream, inner) / 2);
}

}  // namespace
}  // namespace dlops::test
