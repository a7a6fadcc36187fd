#include "support/lstm.hpp"
#include "conformance/check.hpp"
#include "conformance/own_state.hpp"

namespace dlops::test {
namespace {

/// The options that a case does not leave to chance.
struct Fixed {
  bool ragged, drops;
};

std::int64_t cost_of(const LstmShape& shape) {
  return shape.steps * shape.samples * shape.cells() * 4 * shape.hidden *
         (shape.inputs + shape.width() + element_cost);
}

LstmProblem draw_problem(Builder& builder, const LstmShape& shape, Fixed fixed) {
  Rng& rng = builder.rng();
  LstmProblem problem{
      shape, [&](const Dims& of, double bound) { return builder.values(of, -bound, bound); }};
  builder.note("layers", shape.layers);
  builder.note("bidirectional", shape.bidirectional);
  builder.note("batch_first", shape.batch_first);
  for (auto& cell : problem.weights) {
    for (const int bias : {2, 3}) {
      if (rng.one_in(4)) cell[bias].reset();
    }
  }
  if (rng.one_in(3)) problem.h0.reset();
  if (rng.one_in(3)) problem.c0.reset();
  if (builder.note("ragged", fixed.ragged)) {
    const DType dtype = rng.pick({DType::i32, DType::i64});
    problem.set_lengths(whole_numbers(rng, {shape.samples}, 0, shape.steps, dtype));
  }
  problem.options = {.dropout = fixed.drops ? builder.choose("dropout", {0.25, 0.5, 0.5, 1}) : 0,
                     .key = {.seed = rng.bits(), .call = 7, .layer = rng.pick({0U, ~0U})},
                     .first_sample = rng.pick({0, 1000}),
                     .first_step = rng.pick({0, 33})};
  if (fixed.ragged && builder.flag("max_total_length")) problem.bound_total_length();
  return problem;
}

void view_some_numbers(Builder& builder, LstmForward& op) {
  op.dropout = builder.scalar("dropout", op.dropout.value());
  op.key.call = builder.counter("call", op.key.call.value());
  op.first_step = builder.counter("first_step", op.first_step.value());
}

AnyOp forward(Builder& builder, const LstmShape& shape, Fixed fixed) {
  const LstmProblem problem = draw_problem(builder, shape, fixed);
  Stage& stage = builder.stage();
  LstmForward op = problem.inputs_on(stage);
  view_some_numbers(builder, op);
  op.y = stage.output("y", shape.y());
  if (!builder.rng().one_in(4)) op.hn = stage.output("hn", shape.h());
  if (!builder.rng().one_in(4)) op.cn = stage.output("cn", shape.c());
  return builder.flag("saves") ? saving(stage, op) : op;
}

AnyOp backward(Builder& builder, const LstmShape& shape, Fixed fixed) {
  const LstmProblem problem = draw_problem(builder, shape, fixed);
  Rng& rng = builder.rng();
  LstmBackward op{.forward = problem.finished_on(builder.stage())};
  view_some_numbers(builder, op.forward);
  if (!rng.one_in(6))
    op.grad_y =
        builder.stage().input("grad_y", problem.with_nan_padding(builder.values(shape.y())));
  if (!rng.one_in(3)) op.grad_hn = builder.input("grad_hn", shape.h());
  if (!rng.one_in(3)) op.grad_cn = builder.input("grad_cn", shape.c());

  const bool frozen_below = builder.flag("frozen_below", 8);
  if (!frozen_below) {
    op.grad_x = builder.optional_gradient("grad_x", shape.x());
    op.grad_h0 = builder.optional_gradient("grad_h0", shape.h());
    op.grad_c0 = builder.optional_gradient("grad_c0", shape.c());
  }
  if (rng.one_in(10)) return op;
  std::vector<LstmGradients> list(shape.cells());
  for (int cell = frozen_below ? shape.cells() / 2 : 0; cell < shape.cells(); ++cell) {
    for (std::size_t field = 0; const Dims& each : shape.weights(cell)) {
      list[cell].*lstm_gradient_fields[field] =
          builder.optional_gradient(text("grad_weights", cell, '.', field), each);
      ++field;
    }
  }
  op.grad_weights = builder.stage().keep(list);
  return op;
}

/// Each side of every size at which a kernel changes its path, and what is empty.
std::vector<LstmShape> edge_shapes() {
  std::vector<LstmShape> all{{0, 3, 2, 5, 2, 3, true},
                             {0, 3, 2, 5},
                             {3, 0, 2, 5, 2},
                             {3, 2, 0, 5},
                             {1, 1, 1, 1},
                             {1, 48, 3, 70},
                             {1, 49, 3, 20},
                             {2, 100, 3, 33},
                             {3, 1, 5, 300},
                             {2, 7, 300, 130},
                             {2, 2, 3, 520},
                             {60, 3, 4, 12, 2},
                             {90, 50, 2, 3},
                             {2, 1030, 2, 3, 1, 2, true},
                             {1, 2, 3, 150, 1, 70, true},
                             {6, 12, 8, 200, 1, 130},
                             {12, 24, 8, 96, 1, 0, true}};
  for (const std::int64_t hidden : around_powers_of_two(8, 128)) all.push_back({3, 2, 3, hidden});
  for (std::int64_t samples = 3; samples <= 17; ++samples) all.push_back({2, samples, 3, 40});
  return all;
}

Cases cases_of(AnyOp (*build)(Builder&, const LstmShape&, Fixed)) {
  Cases cases{/*can_be_exact=*/false};
  const auto add = [&](const LstmShape& shape, Fixed fixed) {
    cases.add(cost_of(shape), [=](Builder& builder) { return build(builder, shape, fixed); });
  };
  Rng rng{4};
  for (int options = 0; options < 64; ++options) {
    const auto has = [=](int bit) { return (options >> bit & 1) != 0; };
    add({.steps = rng.between(1, 6),
         .samples = rng.between(1, 5),
         .inputs = rng.pick({1, 3, 17}),
         .hidden = rng.pick({1, 4, 7, 19}),
         .layers = has(0) ? rng.pick({2, 3}) : 1,
         .projection = has(1) ? rng.pick({1, 3, 18}) : 0,
         .bidirectional = has(2),
         .batch_first = has(3)},
        {has(4), has(5)});
  }
  for (const LstmShape& shape : edge_shapes()) add(shape, {rng.one_in(2), rng.one_in(2)});
  return cases;
}

DEVICE_TEST_CASE("LstmForward kernels keep their guarantees", "[conformance][lstm]") {
  const OwnStateAdapters<LstmForward> adapters;
  check_conformance<LstmForward>(stream, cases_of(forward), adapters.kernels());
}

DEVICE_TEST_CASE("LstmBackward kernels keep their guarantees", "[conformance][lstm]") {
  const OwnStateAdapters<LstmBackward> adapters;
  check_conformance<LstmBackward>(stream, cases_of(backward), adapters.kernels());
}

}  // namespace
}  // namespace dlops::test
