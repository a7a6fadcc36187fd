// What goes wrong in f16 and bf16.

#include <cmath>
#include <numeric>

#include "contract/host.hpp"
#include "contract/pinned.hpp"
#include "support/errors.hpp"
#include "support/lstm.hpp"
#include "support/settings.hpp"

namespace dlops::test {
namespace {

constexpr std::array narrow_dtypes{DType::f16, DType::bf16};

Array every_value(DType dtype) {
  Array all{{1 << 16}, dtype};
  auto* const bits = static_cast<std::uint16_t*>(all.view().data());
  std::iota(bits, bits + all.size(), 0);
  return all;
}

Array copied(const Stream& stream, const Array& source, DType dtype) {
  Stage stage{stream};
  const Tensor destination{source.shape(), dtype, stream};
  run(stream, Copy{stage.input("source", source), destination});
  return downloaded(stream, destination);
}

DEVICE_TEST_CASE("Every 16-bit value widens exactly, and all between round to nearest",
                 "[pitfalls]") {
  for (const DType dtype : narrow_dtypes) {
    const Array all = every_value(dtype);
    // Each tie and its neighbours. Past the largest value lies the tie with infinity.
    Array ties{{3 * all.size()}};
    for (std::int64_t i = 1; i + 1 < all.size(); ++i) {
      const double gap = std::isinf(all[i + 1]) ? all[i] - all[i - 1] : all[i + 1] - all[i];
      const auto tie = static_cast<float>(all[i] + (gap / 2));
      ties.set(3 * i, std::nextafter(tie, 0.0F));
      ties.set((3 * i) + 1, tie);
      ties.set((3 * i) + 2, std::nextafter(tie, 2 * tie));
    }
    const Array wide = converted(all, DType::f32);
    const Array rounded = converted(ties, dtype);
    for (const std::string& target : targets_for(stream)) {
      const auto scope = scoped_cpu_target(target);
      CHECK(difference(copied(stream, all, DType::f32), wide) == "");
      CHECK(difference(copied(stream, wide, dtype), all) == "");
      CHECK(difference(copied(stream, ties, dtype), rounded) == "");
      for (const std::int64_t size : {1, 32}) {
        Array low_payload{{size}};
        *static_cast<std::uint32_t*>(low_payload.view().data()) = 0x7f800001;
        CHECK(std::isnan(copied(stream, low_payload, dtype)[0]));
      }
    }
  }
}

DEVICE_TEST_CASE("Every 16-bit value's activation and gradient are those in f32, rounded",
                 "[pitfalls]") {
  using enum Activation;
  for (const DType dtype : narrow_dtypes) {
    const Array all = every_value(dtype);  // enough for the CPU to look the results up
    Stage stage{stream};
    const ConstTensorView x = stage.input("x", all);
    const ConstTensorView grad_y = stage.input("grad_y", filled(all.shape(), -0.3, dtype));
    const Tensor wide{all.shape(), DType::f32, stream};
    const Tensor narrow{all.shape(), dtype, stream};
    for (const Activation activation : {gelu, gelu_tanh, tanh, sigmoid}) {
      const auto check = [&](const auto& op_into) {
        run(stream, op_into(wide));
        const Array wanted = converted(downloaded(stream, wide), dtype);
        for (const std::string& target : targets_for(stream)) {
          const auto scope = scoped_cpu_target(target);
          run(stream, op_into(narrow));
          CHECK(difference(downloaded(stream, narrow), wanted) == "");
        }
      };
      check([&](const TensorView& y) { return ActivationForward{x, y, activation}; });
      check([&](const TensorView& grad_x) {
        return ActivationBackward{
            .x = x, .y = x, .grad_y = grad_y, .grad_x = grad_x, .activation = activation};
      });
    }
  }
}

TEST_CASE("An f16 table's gradient is summed in f32 and rounded once", "[pitfalls][cpu]") {
  Rng rng{1};
  const Array ids = whole_numbers(rng, {100'000}, 0, 7, DType::i64);
  const Array grad_y = filled({100'000, 1}, 0.01, DType::f16);
  Array gradient{{8, 1}, DType::f16};
  run(Stream{}, EmbeddingBackward{ids.view(), grad_y.view(), gradient.view()});
  for (int row = 0; row < 8; ++row) {
    const auto count = static_cast<double>(std::ranges::count(elements(ids.view()), row));
    CHECK(gradient[row] == nearest(DType::f16, static_cast<float>(count * grad_y[0])));
  }
}

TEST_CASE("Adam with a zero gradient leaves f16 weights as they are", "[pitfalls][cpu]") {
  const Array before = array_of({3}, {1, -0.5, 0}, DType::f16);
  Array weight = before;
  const Array gradient{{3}, DType::f16};
  Array first{{3}};
  Array second{{3}};
  Array step{{}, DType::i64};
  const std::array parameters{
      AdamWParameter{weight.view(), gradient.view(), first.view(), second.view()}};
  run(Stream{}, AdamW{.parameters = parameters, .step = step.view(), .weight_decay = 0});
  CHECK(difference(weight, before) == "");
}

/// Two steps of each kind of optimizer, on a weight with a master or on one in f32. Returns the
/// weight and what the steps were taken on.
std::pair<Array, Array> optimized(const Stream& stream, int kind, DType dtype,
                                  const Arrangement& arrangement) {
  const Dims shape{23, 1100};
  Stage stage{stream, arrangement, static_cast<std::uint64_t>(kind)};
  Rng rng{1};
  const TensorView exact = stage.update("exact", uniform(rng, shape));
  const TensorView weight =
      is_narrow(dtype) ? stage.update("weight", converted(downloaded(stage.stream(), exact), dtype))
                       : exact;
  const TensorView master = is_narrow(dtype) ? exact : TensorView{};
  const ConstTensorView gradient =
      stage.input("gradient", converted(uniform(rng, shape), DType::bf16));
  const TensorView first = stage.update("first", Array{shape});
  const TensorView second = stage.update("second", Array{shape});
  const TensorView step = stage.update("step", Array{{}, DType::i64});
  const std::array sgd{SgdParameter{weight, gradient, first, master}};
  const std::array adamw{AdamWParameter{weight, gradient, first, second, {}, master}};
  const std::array<AnyOp, 3> ops{
      Sgd{.parameters = sgd, .momentum = 0.9}, AdamW{.parameters = adamw, .step = step},
      EmbeddingBackward{.ids = stage.input("ids", whole_numbers(rng, {23}, 0, 22, DType::i32)),
                        .grad_y = gradient,
                        .update = {.weight = weight,
                                   .optimizer = RowAdam{first, second},
                                   .step = step,
                                   .master_weight = master}}};
  for (int round = 0; round < 2; ++round) run_any(stage.stream(), ops.at(kind));
  const Results results = stage.collect();
  return {results[is_narrow(dtype) ? 1 : 0].values, results[0].values};
}

DEVICE_TEST_CASE("A master weight takes the steps of f32, and the weight is its rounding",
                 "[pitfalls]") {
  for (int kind = 0; kind < 3; ++kind) {
    const Array wanted = optimized(stream, kind, DType::f32, all_placed(Placement::packed)).first;
    for (const DType dtype : narrow_dtypes) {
      for (const Arrangement& arrangement :
           {all_placed(Placement::packed), all_placed(Placement::transposed), randomly_placed()}) {
        const auto [weight, master] = optimized(stream, kind, dtype, arrangement);
        CHECK(difference(master, wanted) == "");
        CHECK(difference(weight, converted(wanted, dtype)) == "");
      }
    }
  }
}

TEST_CASE("State that 16 bits would spoil is refused, by name", "[pitfalls][cpu]") {
  Stage stage{Stream{}};
  const auto tensor = [&](DType dtype, const Dims& shape = {4}) {
    return stage.update("tensor", Array{shape, dtype});
  };
  const auto sgd = [&](const SgdParameter& parameter) {
    return Sgd{stage.keep<SgdParameter>({parameter})};
  };
  using enum DType;
  check_throws<Unsupported>({"state", "must be f32", "momentum_buffer is bf16"}, [&] {
    run(stage.stream(), sgd({tensor(bf16), tensor(bf16), tensor(bf16)}));
  });
  check_throws<Unsupported>({"must be f32", "master_weight is f16"}, [&] {
    run(stage.stream(), sgd({tensor(bf16), tensor(bf16), {}, tensor(f16)}));
  });
  std::vector<SgdParameter> many(40);
  for (SgdParameter& each : many) each = {tensor(bf16), tensor(bf16), tensor(f32)};
  many.back().momentum_buffer = tensor(f16);
  check_throws<Unsupported>({"parameters[39].momentum_buffer is f16"},
                            [&] { run(stage.stream(), Sgd{many}); });
  check_throws({"master_weight", "f16 or bf16"},
               [&] { run(stage.stream(), sgd({tensor(f32), tensor(f32), {}, tensor(f32)})); });
  check_throws({"master_weight", "[5]"},
               [&] { run(stage.stream(), sgd({tensor(f16), tensor(f32), {}, tensor(f32, {5})})); });
  check_throws({"high", "finite in f16"},
               [&] { run(stage.stream(), FillUniform{tensor(f16), 0, 7e4}); });

  Rng rng{1};
  LstmForward lstm = LstmProblem{{2, 1, 3, 4}, rng}.forward_on(stage);
  lstm.c0 = tensor(bf16, {1, 1, 4});
  check_throws<Unsupported>({"cell state", "c0 is bf16"}, [&] { run(stage.stream(), lstm); });
  CHECK(stage.untouched());
}

DEVICE_TEST_CASE("A 16-bit uniform draw is never rounded up to the end of its range",
                 "[pitfalls]") {
  for (const DType dtype : narrow_dtypes) {
    for (const auto& [low, high] : {std::pair{0.0, 1.0}, {-2.0, -1.0}, {-0x1p-22, 0.0}}) {
      const Tensor drawn{{20'000}, dtype, stream};
      run(stream, FillUniform{drawn, low, high});
      const Array out = downloaded(stream, drawn);
      const auto [least, most] = std::ranges::minmax(elements(out.view()));
      CHECK(least >= low);
      CHECK(most < high);
    }
  }
}

TEST_CASE("A 16-bit LSTM in pieces has the outputs of the whole", "[pitfalls][cpu]") {
  for (const Math math : {Math::ieee, Math::hopper}) {
    for (const std::int64_t projection : {0, 5}) {
      Stage stage{Stream{}, all_placed(Placement::packed), 0, {DType::bf16, math}};
      Rng rng{1};
      const LstmForward whole = LstmProblem{{6, 3, 4, 70, 2, projection}, rng}.forward_on(stage);
      run(stage.stream(), whole, {.math = math});
      const Results wanted = stage.collect();
      stage.reset();
      LstmForward piece = whole;
      for (int step = 0; step < 6; step += 2) {
        piece.x = whole.x.slice(0, step, step + 2);
        piece.y = whole.y.slice(0, step, step + 2);
        run(stage.stream(), piece, {.math = math});
        piece.h0 = piece.hn;
        piece.c0 = piece.cn;
      }
      CHECK(difference(stage.collect(), wanted) == "");
    }
  }
}

TEST_CASE("Verification passes every op in bf16", "[pitfalls][cpu]") {
  const AtScopeExit restore{[before = verification()] { set_verification(before); }};
  for (const Pinned& problem : pinned_problems()) {
    INFO(problem.name);
    const auto hash = [&](double fraction) {
      Stage stage{Stream{}, randomly_placed(), 1, {DType::bf16, Math::hopper}};
      const AnyOp op = problem.on(stage);
      set_verification(fraction);
      run_any(stage.stream(), op, {.policy = Policy::Safe, .math = Math::hopper});
      return hash_of(stage);
    };
    CHECK(hash(1) == hash(0));
  }
}

}  // namespace
}  // namespace dlops::test
