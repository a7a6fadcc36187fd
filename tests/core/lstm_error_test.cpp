#include "support/errors.hpp"
#include "support/lstm.hpp"
#include "support/user_kernel.hpp"

namespace dlops::test {
namespace {

LstmProblem small_problem() {
  Rng rng{1};
  return {{5, 3, 2, 6, 2, 4}, rng};
}

/// A list with one view changed.
template <class Item, class View>
std::span<const Item> changed(Stage& stage, std::span<const Item> list, int index,
                              View Item::* field, const std::type_identity_t<View>& value) {
  std::vector<Item> copy(list.begin(), list.end());
  copy[index].*field = value;
  return stage.keep(copy);
}

DEVICE_TEST_CASE("LstmForward names a bad argument", "[errors]") {
  using Op = LstmForward;
  Stage stage{stream};
  const Op valid = saving(stage, small_problem().forward_on(stage));
  const Variations calls{stage, valid};
  const auto tensor = [&](const Dims& shape, DType dtype = DType::f32) {
    return stage.update("other", Array{shape, dtype});
  };
  calls.refused(&Op::x, {}, "x");
  calls.refused(&Op::x, tensor({5, 2}), "x", {"[5, 2]"});
  calls.refused(&Op::x, tensor({5, 3, 2}, DType::i32), "x", {"i32"});
  calls.refused(&Op::x, tensor({5, 3, 7}), "weights[0].weight_ih", {"[24, 2]", "[24, 7]"});
  calls.refused(&Op::y, tensor({5, 3, 6}), "y", {"[5, 3, 4]"});
  calls.refused(&Op::h0, tensor({2, 3, 6}), "h0", {"[2, 3, 4]"});
  calls.refused(&Op::cn, tensor({2, 3, 4}), "cn", {"[2, 3, 6]"});
  calls.refused(&Op::h0, valid.hn, "hn", {"overlaps", "h0"});
  calls.refused(&Op::lengths, tensor({3}), "lengths", {"f32"});
  calls.refused(&Op::lengths, tensor({5}, DType::i64), "lengths", {"[5]", "[3]"});
  calls.refused(&Op::max_total_length, -1, "max_total_length", {"-1"});
  calls.refused(&Op::max_total_length, 7, "lengths", {"max_total_length"});
  calls.refused(&Op::dropout, 1.5, "dropout", {"1.5"});
  calls.refused(&Op::first_sample, -1, "first_sample");
  check_invalid(stage, with(with(valid, &Op::dropout, 0.5), &Op::first_step, 0xFFFF'FFFC),
                "first_step", {"2^32"});

  calls.refused(&Op::weights, {}, "weights");
  check_invalid(stage,
                with(with(valid, &Op::weights, valid.weights.first(1)), &Op::bidirectional, true),
                "weights", {"bidirectional"});
  const auto weights_with = [&](int cell, auto field, const ConstTensorView& value) {
    return changed(stage, valid.weights, cell, field, value);
  };
  using W = LstmWeights;
  calls.refused(&Op::weights, weights_with(0, &W::weight_hh, tensor({23, 4})),
                "weights[0].weight_hh");
  calls.refused(&Op::weights, weights_with(0, &W::weight_hh, tensor({0, 0})),
                "weights[0].weight_hh");
  calls.refused(&Op::weights, weights_with(0, &W::weight_hr, {}), "weight_hr", {"[24, 6]"});
  calls.refused(&Op::weights, weights_with(1, &W::weight_hr, {}), "weights[1].weight_hr");
  calls.refused(&Op::weights, weights_with(1, &W::bias_hh, tensor({6})), "weights[1].bias_hh");

  const std::int64_t size = saved_size(valid);
  CHECK(size == 5 * 3 * ((2 * 5 * 6) + 4));
  calls.refused(&Op::saved, stage.own(LstmSaved{}), "saved.memory");
  calls.refused(&Op::saved, stage.own(LstmSaved{tensor({size - 1})}), "saved.memory", {"960"});
  calls.refused(&Op::saved, stage.own(LstmSaved{tensor({size, 2}).slice(1, 0, 1)}), "contiguous");
  CHECK(valid.saved->format.empty());
}

TEST_CASE("An LSTM past the limits is refused at once", "[errors][cpu]") {
  const float value = 0;
  const auto refused = [&](const Dims& x, std::int64_t hidden, Words words) {
    const LstmWeights weights{.weight_hh{&value, {4 * hidden, hidden}, {0, 0}, Device::cpu()}};
    check_throws(words, [&] {
      saved_size({.x{&value, x, {0, 0, 0}, Device::cpu()}, .weights = std::span{&weights, 1}});
    });
  };
  refused({1, 1, 1}, (1 << 20) + 1, {"weight_hh", "1048576"});
  refused({1, (1 << 30) + 1, 1}, 1, {"x", "1073741824"});
  refused({std::int64_t{1} << 47, 1, 1}, 1 << 20, {"x", "2^48"});
}

DEVICE_TEST_CASE("LstmBackward names a bad argument", "[errors]") {
  using Op = LstmBackward;
  Stage stage{stream};
  const LstmProblem problem = small_problem();
  const Op valid = problem.backward_on(stage, problem.finished_on(stage));
  const Variations calls{stage, valid};
  const auto with_saved = [&](LstmSaved* saved) {
    return with(valid.forward, &LstmForward::saved, saved);
  };
  calls.refused(&Op::forward, with_saved(nullptr), "saved", {"inference"});
  calls.refused(&Op::forward, with_saved(stage.own(LstmSaved{valid.forward.saved->memory})),
                "saved", {"LstmForward"});
  LstmForward shorter = valid.forward;
  shorter.x = shorter.x.slice(0, 0, 4);
  shorter.y = shorter.y.slice(0, 0, 4);
  calls.refused(&Op::forward, shorter, "saved",
                {"[5, 3, 2, 6, 4, 2, 1, 15]", "[4, 3, 2, 6, 4, 2, 1, 12]"});
  calls.refused(&Op::grad_y, valid.grad_y.slice(0, 0, 4), "grad_y", {"[5, 3, 4]"});
  calls.refused(&Op::grad_hn, valid.grad_cn, "grad_hn", {"[2, 3, 4]"});
  calls.refused(&Op::grad_weights, valid.grad_weights.first(1), "grad_weights", {"1", "2"});

  const ConstTensorView& bias = valid.forward.weights[0].bias_ih;
  const TensorView same{const_cast<float*>(bias.data<float>()), bias.shape(), bias.device()};
  calls.refused(&Op::grad_weights,
                changed(stage, valid.grad_weights, 1, &LstmGradients::bias_hh, same),
                "grad_weights[1].bias_hh", {"overlaps", "weights[0].bias_ih"});
}

DEVICE_TEST_CASE("A bad length is named, and the stream works again", "[errors]") {
  LstmProblem problem = small_problem();
  Stage stage{stream};
  const LstmForward valid = problem.forward_on(stage);
  run(stream, valid);
  const std::uint64_t wanted = checksum(stream, valid.y);
  const LstmBackward backward = problem.backward_on(stage, problem.finished_on(stage));

  for (const auto& [length, word] : {std::pair{6.0, "6"}, {-1.0, "-1"}, {0x1p32, "4294967296"}}) {
    const ConstTensorView lengths =
        stage.input("lengths", array_of({3}, {5, length, 9}, DType::i64));
    const auto check_named = [&, word = word](const AnyOp& op) {
      check_throws({name_of(op), "lengths", word, "position 1", "5 steps"}, [&] {
        run_any(stream, op);
        stream.synchronize();
      });
    };
    check_named(with(valid, &LstmForward::lengths, lengths));
    check_named(with(backward, &LstmBackward::forward,
                     with(backward.forward, &LstmForward::lengths, lengths)));
    run(stream, valid);
    CHECK(checksum(stream, valid.y) == wanted);
  }
}

DEVICE_TEST_CASE("Lengths that pass max_total_length are named, and overrun nothing", "[errors]") {
  Rng rng{2};
  LstmProblem problem{{3, 600, 2, 4, 2}, rng};
  problem.set_lengths(whole_numbers(rng, {600}, 1, 1, DType::i32));
  problem.bound_total_length();
  Stage stage{stream};
  const LstmForward valid = saving(stage, problem.forward_on(stage));
  const LstmBackward backward = problem.backward_on(stage, valid);
  const auto train = [&] {
    run(stream, valid);
    run(stream, backward);
    return stage.collect();
  };
  const Results wanted = train();

  const ConstTensorView longer = stage.input("longer", whole_numbers(rng, {600}, 2, 2, DType::i32));
  const LstmForward bad = with(valid, &LstmForward::lengths, longer);
  for (const AnyOp& op : {AnyOp{bad}, AnyOp{with(backward, &LstmBackward::forward, bad)}}) {
    check_throws({name_of(op), "lengths holds 2", "position 300", "max_total_length of 600"}, [&] {
      run_any(stream, op);
      stream.synchronize();
    });
  }
  CHECK(difference(train(), wanted) == "");

  const LstmForward unbounded = with(valid, &LstmForward::max_total_length, std::nullopt);
  check_throws({"saved", "600]", "1800]"},
               [&] { run(stream, with(backward, &LstmBackward::forward, unbounded)); });
}

DEVICE_TEST_CASE("A backward pass follows the kernel that saved the state", "[errors]") {
  const LstmProblem problem = small_problem();
  Stage stage{stream};
  const LstmBackward op = problem.backward_on(stage, saving(stage, problem.forward_on(stage)));
  const auto writer = scoped_kernel<LstmForward>(
      {.name = "opaque",
       .device = stream.device().kind,
       .launch = [](const LstmForward& call, const Stream&, std::span<std::byte>) {
         call.saved->format = "opaque";
       }});
  const auto reader = scoped_kernel<LstmBackward>(
      {.name = "opaque",
       .device = stream.device().kind,
       .refusal =
           [](const LstmBackward& call, const Stream&) {
             return call.forward.saved->format == "opaque" ? "" : "it is another's state";
           },
       .launch = [](const LstmBackward&, const Stream&, std::span<std::byte>) {}});

  run(stream, op.forward, {.policy = Policy::Fast, .kernel = "opaque"});
  CHECK(explain(stream, op, fast).chosen.value().name == "opaque");
  check_throws<Unsupported>({"LstmBackward", "saved", "format"}, [&] { run(stream, op, safe); });
  run(stream, op.forward, safe);
  CHECK(explain(stream, op, fast).chosen.value().guarantee == Guarantee::portable);
}

}  // namespace
}  // namespace dlops::test
