#include "support/lstm.hpp"

#include <cmath>

#include "support/any_op.hpp"
#include "support/catch.hpp"
#include "support/settings.hpp"
#include "support/throws.hpp"

namespace dlops::test {
namespace {

bool same_bits(const Stream& stream, const ConstTensorView& first, const ConstTensorView& second) {
  const std::string found = difference(downloaded(stream, first), downloaded(stream, second));
  UNSCOPED_INFO(found);
  return found.empty();
}

bool is_zero(const Stream& stream, const ConstTensorView& view) {
  return difference(downloaded(stream, view), Array{view.shape()}).empty();
}

/// The indices [begin, end) of one axis.
Array part_of(const Array& whole, int axis, std::int64_t begin, std::int64_t end) {
  return downloaded(Stream{}, whole.view().slice(axis, begin, end));
}

/// Runs both passes.
LstmBackward trained(Stage& stage, const LstmProblem& problem) {
  const LstmBackward op = problem.backward_on(stage, saving(stage, problem.forward_on(stage)));
  run(stage.stream(), op.forward);
  run(stage.stream(), op);
  return op;
}

DEVICE_TEST_CASE("max_total_length shrinks the saved state, and changes no result", "[lstm]") {
  const auto slack = GENERATE(0, 1, 12, 13, 1000);
  Rng rng{5};
  LstmProblem problem{{5, 4, 3, 6, 2, 0, true}, rng};
  problem.set_lengths(array_of({4}, {2, 0, 5, 0}, DType::i32));
  problem.options.dropout = 0.5;
  Stage padded_stage{stream};
  const LstmBackward padded = trained(padded_stage, problem);
  problem.bound_total_length(slack);
  Stage stage{stream};
  const LstmBackward bounded = trained(stage, problem);

  CHECK(saved_size(bounded.forward) == std::min(7 + slack, 20) * ((4 * 5 * 6) + 12));
  CHECK(same_bits(stream, bounded.forward.y, padded.forward.y));
  CHECK(same_bits(stream, bounded.forward.cn, padded.forward.cn));
  CHECK(same_bits(stream, bounded.grad_x, padded.grad_x));
  for (int cell = 0; cell < problem.shape.cells(); ++cell) {
    for (const auto field : {&LstmGradients::weight_ih, &LstmGradients::weight_hh})
      CHECK(same_bits(stream, bounded.grad_weights[cell].*field, padded.grad_weights[cell].*field));
  }
}

DEVICE_TEST_CASE("A graph's replays take any lengths within max_total_length", "[lstm]") {
  const DType dtype = GENERATE(DType::f32, DType::bf16);
  const std::int64_t projection = GENERATE(0, 3);
  Rng rng{6};
  LstmProblem problem{{5, 3, 2, 6, 3, projection, true}, rng};
  Stage stage{stream, all_placed(Placement::packed), 0, {dtype, Math::native}};
  const TensorView lengths = stage.update("lengths", Array{{3}, DType::i32});
  const auto passes_with = [&](std::optional<std::int64_t> bound) {
    LstmForward forward = problem.forward_on(stage);
    forward.lengths = lengths;
    forward.max_total_length = bound;
    return problem.backward_on(stage, saving(stage, forward));
  };
  const LstmBackward padded = passes_with({}), bounded = passes_with(7), empty = passes_with(0);
  const auto train = [&](const LstmBackward& op) {
    run(stream, op.forward);
    run(stream, op);
  };
  const auto agrees = [&](const LstmBackward& op) {
    train(padded);
    return same_bits(stream, op.forward.y, padded.forward.y) &&
           same_bits(stream, op.grad_h0, padded.grad_h0) &&
           same_bits(stream, op.grad_weights[2].weight_ih, padded.grad_weights[2].weight_ih);
  };
  train(empty);
  CHECK(agrees(empty));

  const Graph graph = Graph::capture(stream, [&] { train(bounded); });
  const auto replay_with = [&](std::array<std::int32_t, 3> values) {
    upload(stream, ConstTensorView{values.data(), {3}}, lengths);
    graph.replay();
    stream.synchronize();
  };
  for (const auto& values : {std::array{5, 0, 2}, {0, 0, 0}, {1, 1, 5}, {2, 3, 1}}) {
    replay_with(values);
    CHECK(agrees(bounded));
    check_throws({"position 1", "max_total_length"}, [&] { replay_with({4, 4, -1}); });
    check_throws({"position 0", "5 steps"}, [&] { replay_with({6, 5, 5}); });
  }
}

DEVICE_TEST_CASE("A small LSTM gives what PyTorch gives in float64", "[lstm]") {
  // Element i of the nth tensor drawn is sin(n + 0.7 i) times its bound.
  double tensors = 0;
  LstmProblem problem{{3, 2, 2, 3, 2, 1, true}, [&](const Dims& shape, double bound) {
                        Array values{shape};
                        for (int i = 0; i < values.size(); ++i)
                          values.set(i, bound * std::sin(tensors + (0.7 * i)));
                        ++tensors;
                        return values;
                      }};
  problem.set_lengths(array_of({2}, {2, 3}, DType::i64));
  Stage stage{stream};
  const LstmForward forward = saving(stage, problem.forward_on(stage));
  const TensorView grad_x = stage.output("grad_x", problem.shape.x());
  run(stream, forward);
  run(stream, LstmBackward{.forward = forward,
                           .grad_y = stage.input("grad_y", filled(problem.shape.y(), 1)),
                           .grad_x = grad_x});
  const auto check_near = [&](const ConstTensorView& view, const std::vector<double>& wanted) {
    const Array got = downloaded(stream, view);
    REQUIRE(got.size() == std::ssize(wanted));
    for (int i = 0; i < got.size(); ++i) CHECK(std::abs(got[i] - wanted[i]) < 3e-7);
  };
  check_near(forward.y, {0.07332603, -0.31136166, -0.13247722, -0.23607049, -0.20396742,
                         -0.20400959, -0.15869648, -0.03681582, 0, 0, -0.18854522, 0.05186531});
  check_near(forward.hn, {-0.26398569, -0.80568711, 0.06171886, -0.09116834, -0.20396742,
                          -0.18854522, -0.31136166, -0.23607049});
  check_near(grad_x, {-0.01582576, 0.01253777, -0.07058532, -0.04736224, -0.02086255, 0.00263060,
                      -0.02114727, -0.01973898, 0, 0, -0.16775628, -0.16683823});
}

DEVICE_TEST_CASE("The reverse pass starts at the last real step", "[lstm]") {
  Rng rng{1};
  LstmProblem padded{{5, 1, 4, 6, 2, 0, true}, rng};
  padded.set_lengths(filled({1}, 3, DType::i32));
  LstmProblem exact = padded;
  exact.shape.steps = 3;
  exact.x = part_of(padded.x, 0, 0, 3);
  exact.lengths.reset();

  Stage stage{stream};
  const LstmForward five = padded.forward_on(stage);
  const LstmForward three = exact.forward_on(stage);
  run(stream, five);
  run(stream, three);
  CHECK(same_bits(stream, five.y.slice(0, 0, 3), three.y));
  CHECK(is_zero(stream, five.y.slice(0, 3, 5)));
  CHECK(same_bits(stream, five.hn, three.hn));
  CHECK(same_bits(stream, five.cn, three.cn));
}

DEVICE_TEST_CASE("An LSTM's dropout repeats, and is that of the Dropout op", "[lstm]") {
  Rng rng{2};
  LstmProblem problem{{6, 3, 5, 8, 2}, rng};
  problem.options = {.dropout = 0.5, .key = {.seed = 9, .call = 4, .layer = 2}};
  Stage stage{stream};
  const LstmForward whole = problem.forward_on(stage);

  const TensorView between = stage.output("between", problem.shape.y());
  const TensorView wanted = stage.output("wanted", problem.shape.y());
  const auto run_layer = [&](int layer, const ConstTensorView& x, const TensorView& y) {
    run(stream,
        LstmForward{x, whole.weights.subspan(layer, 1), y, whole.h0.slice(0, layer, layer + 1),
                    whole.c0.slice(0, layer, layer + 1)});
  };
  run_layer(0, whole.x, between);
  run(stream, Dropout{between, between, 0.5, whole.key, DropoutAxes::step_sample});
  run_layer(1, between, wanted);
  for (int round = 0; round < 3; ++round) {
    run(stream, whole);
    CHECK(same_bits(stream, whole.y, wanted));
  }
}

DEVICE_TEST_CASE("An empty sequence passes its state and its gradient through", "[lstm]") {
  Rng rng{3};
  LstmProblem problem{{3, 3, 2, 5, 2, 4, true}, rng};
  problem.set_lengths(array_of({3}, {3, 0, 1}, DType::i64));
  Stage stage{stream};
  const LstmBackward op = trained(stage, problem);
  const auto empty = [](const ConstTensorView& view) { return view.slice(1, 1, 2); };
  CHECK(is_zero(stream, empty(op.forward.y)));
  CHECK(is_zero(stream, empty(op.grad_x)));
  CHECK(same_bits(stream, empty(op.forward.hn), empty(op.forward.h0)));
  CHECK(same_bits(stream, empty(op.forward.cn), empty(op.forward.c0)));
  CHECK(same_bits(stream, empty(op.grad_h0), empty(op.grad_hn)));
  CHECK(same_bits(stream, empty(op.grad_c0), empty(op.grad_cn)));
}

DEVICE_TEST_CASE("A sequence in pieces, with its state kept in place, gives the whole's bits",
                 "[lstm]") {
  for (const std::int64_t projection : {0, 70}) {
    Rng rng{4};
    LstmProblem problem{{9, 3, 5, 130, 2, projection}, rng};
    problem.options = {.dropout = 0.25, .key = {.seed = 1}};
    Stage stage{stream, randomly_placed(), rng.bits()};
    const LstmForward whole = problem.forward_on(stage);
    run(stream, whole);

    LstmForward piece = whole;
    piece.h0 = piece.hn = stage.update("h", *problem.h0);
    piece.c0 = piece.cn = stage.update("c", *problem.c0);
    const TensorView y = stage.output("y", problem.shape.y());
    for (const auto& [begin, end] : {std::pair{0, 1}, {1, 5}, {5, 5}, {5, 9}}) {
      piece.x = whole.x.slice(0, begin, end);
      piece.y = y.slice(0, begin, end);
      piece.first_step = begin;
      run(stream, piece);
    }
    CHECK(same_bits(stream, y, whole.y));
    CHECK(same_bits(stream, piece.hn, whole.hn));
    CHECK(same_bits(stream, piece.cn, whole.cn));
  }
}

DEVICE_TEST_CASE("A sequence's results do not depend on the rest of its batch", "[lstm]") {
  Rng rng{5};
  LstmProblem problem{{5, 60, 7, 80, 2, 0, true}, rng};
  problem.set_lengths(whole_numbers(rng, {60}, 2, 5, DType::i32));
  problem.options = {.dropout = 0.5};
  Stage stage{stream};
  const LstmBackward all = trained(stage, problem);

  const auto one = [](const ConstTensorView& view) { return view.slice(1, 51, 52); };
  problem.shape.samples = 1;
  problem.x = part_of(problem.x, 1, 51, 52);
  problem.h0 = part_of(*problem.h0, 1, 51, 52);
  problem.c0 = part_of(*problem.c0, 1, 51, 52);
  problem.lengths = part_of(*problem.lengths, 0, 51, 52);
  problem.options.first_sample = 51;
  LstmBackward alone = trained(stage, problem);
  alone.grad_y = one(all.grad_y);
  alone.grad_hn = one(all.grad_hn);
  alone.grad_cn = one(all.grad_cn);
  run(stream, alone);
  CHECK(same_bits(stream, alone.forward.y, one(all.forward.y)));
  CHECK(same_bits(stream, alone.grad_x, one(all.grad_x)));
  CHECK(same_bits(stream, alone.grad_h0, one(all.grad_h0)));
}

DEVICE_TEST_CASE("LstmBackward can run twice", "[lstm]") {
  Rng rng{6};
  LstmProblem problem{{4, 3, 5, 6, 2, 2, true}, rng};
  problem.options = {.dropout = 0.5};
  Stage stage{stream};
  const LstmBackward op = trained(stage, problem);
  const Results first = stage.collect();
  run(stream, op);
  CHECK(difference(stage.collect(), first) == "");
}

DEVICE_TEST_CASE("An LSTM of 65,536 steps runs under both policies", "[lstm]") {
  Rng rng{7};
  const LstmProblem problem{{light_pass() ? 256 : 65536, 1, 2, 3}, rng};
  Stage host{Stream{}};
  const LstmBackward wanted = trained(host, problem);
  for (const Policy policy : {Policy::Safe, Policy::Fast}) {
    const ScopedPolicy scope{policy};
    Stage stage{stream};
    const LstmBackward op = trained(stage, problem);
    for (const auto& [got, safe] :
         {std::pair<TensorView, TensorView>{op.forward.cn, wanted.forward.cn},
          {op.grad_c0, wanted.grad_c0}}) {
      const Array values = downloaded(stream, got);
      for (int i = 0; i < 3; ++i) CHECK(std::abs(values[i] - safe.data<float>()[i]) < 1e-5);
    }
  }
}

DEVICE_TEST_CASE("A vanishing gradient ends in zeros, not in denormals", "[lstm]") {
  Rng rng{8};
  const LstmProblem problem{{600, 1, 4, 8}, rng};
  Stage stage{stream};
  const LstmBackward op = trained(stage, problem);
  run(stream, with(op, &LstmBackward::grad_y, {}));
  CHECK(is_zero(stream, op.grad_c0));
  CHECK_FALSE(is_zero(stream, op.grad_x.slice(0, 590, 591)));
  const std::vector<float> values = to_vector<float>(stream, op.grad_x);
  CHECK(std::ranges::none_of(values, [](float x) { return std::fpclassify(x) == FP_SUBNORMAL; }));
}

TEST_CASE("Threads do not each get a copy of the weights", "[lstm][cpu]") {
  Rng rng{10};
  const LstmProblem problem{{1, 8, 1, 512}, rng};
  Stage stage{with_threads(Stream{}, 256)};
  const LstmBackward op{.forward = problem.finished_on(stage),
                        .grad_h0 = stage.output("grad_h0", problem.shape.h())};
  constexpr std::size_t weight_bytes = sizeof(float) * 4 * 512 * 512;
  CHECK(scratch_bytes(stage.stream(), op) < 5 * weight_bytes);
}

TEST_CASE("Threads that share an LSTM's samples or its units give the bits of one", "[lstm][cpu]") {
  for (const LstmShape& shape : {LstmShape{4, 1, 3, 600}, LstmShape{6, 2, 3, 500, 1, 300, true},
                                 LstmShape{30, 110, 3, 40}, LstmShape{3, 40, 3, 470}}) {
    Rng rng{9};
    LstmProblem problem{shape, rng};
    problem.set_lengths(whole_numbers(rng, {shape.samples}, 2, shape.steps, DType::i32));
    Results wanted;
    for (const int threads : {1, 2, 3, 8}) {
      INFO(shape.hidden << " units on " << threads << " threads");
      Stage stage{with_threads(Stream{}, threads)};
      trained(stage, problem);
      if (threads == 1) wanted = stage.collect();
      CHECK(difference(stage.collect(), wanted) == "");
    }
  }
}

}  // namespace
}  // namespace dlops::test
