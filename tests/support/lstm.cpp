#include "support/lstm.hpp"

#include <cmath>

#include "support/text.hpp"

namespace dlops::test {
namespace {

constexpr std::array field_names{"weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"};

ConstTensorView optional_input(Stage& stage, const std::string& name,
                               const std::optional<Array>& values) {
  return values ? stage.input(name, *values) : ConstTensorView{};
}

/// The backward takes the forward's op, whose outputs it only reads.
TensorView as_output(const ConstTensorView& view) {
  return {const_cast<void*>(view.data()), view.dtype(), view, view.device()};
}

}  // namespace

std::vector<Dims> LstmShape::weights(int cell) const {
  const std::int64_t in = cell < directions() ? inputs : directions() * width();
  std::vector<Dims> shapes{{4 * hidden, in}, {4 * hidden, width()}, {4 * hidden}, {4 * hidden}};
  if (projection > 0) shapes.emplace_back(projection, hidden);
  return shapes;
}

LstmProblem::LstmProblem(const LstmShape& sizes, const Draw& draw)
    : shape(sizes),
      x(draw(shape.x(), 1)),
      weights(shape.cells()),
      h0(draw(shape.h(), 1)),
      c0(draw(shape.c(), 2)) {
  for (int cell = 0; cell < shape.cells(); ++cell) {
    for (const Dims& each : shape.weights(cell)) {
      const auto terms = static_cast<double>(each.size() == 2 ? each[1] + 1 : 2);
      weights[cell].emplace_back(draw(each, 1.5 / std::sqrt(terms)));
    }
  }
}

LstmProblem::LstmProblem(const LstmShape& sizes, Rng& rng)
    : LstmProblem(sizes,
                  [&](const Dims& of, double bound) { return uniform(rng, of, -bound, bound); }) {}

void LstmProblem::set_lengths(const Array& values) {
  lengths = values;
  x = with_nan_padding(x);
}

void LstmProblem::bound_total_length(std::int64_t slack) {
  double total = 0;
  for (std::int64_t sample = 0; sample < shape.samples; ++sample) total += lengths.value()[sample];
  options.max_total_length = static_cast<std::int64_t>(total) + slack;
}

Array LstmProblem::with_nan_padding(Array values) const {
  for (std::int64_t i = 0; lengths && i < values.size(); ++i) {
    const std::int64_t row = i / values.shape()[2];
    const std::int64_t step = shape.batch_first ? row % shape.steps : row / shape.samples;
    const std::int64_t sample = shape.batch_first ? row / shape.steps : row % shape.samples;
    if (static_cast<double>(step) >= (*lengths)[sample]) values.set(i, nan);
  }
  return values;
}

LstmForward LstmProblem::inputs_on(Stage& stage) const {
  LstmForward op = options;
  op.x = stage.input("x", x);
  std::vector<LstmWeights> list(weights.size());
  for (std::size_t cell = 0; cell < list.size(); ++cell) {
    for (std::size_t field = 0; field < weights[cell].size(); ++field) {
      list[cell].*lstm_weight_fields[field] =
          optional_input(stage, text(field_names[field], cell), weights[cell][field]);
    }
  }
  op.weights = stage.keep(list);
  op.h0 = optional_input(stage, "h0", h0);
  op.c0 = optional_input(stage, "c0", c0);
  op.lengths = optional_input(stage, "lengths", lengths);
  op.bidirectional = shape.bidirectional;
  op.batch_first = shape.batch_first;
  return op;
}

LstmForward LstmProblem::forward_on(Stage& stage) const {
  LstmForward op = inputs_on(stage);
  op.y = stage.output("y", shape.y());
  op.hn = stage.output("hn", shape.h());
  op.cn = stage.output("cn", shape.c());
  return op;
}

LstmForward LstmProblem::finished_on(Stage& stage) const {
  Stage host{Stream{Device::cpu(), {.threads = 1}}, all_placed(Placement::packed), 0,
             stage.precision()};
  const LstmForward done = saving(host, forward_on(host));
  run(host.stream(), done, {.policy = Policy::Safe, .math = stage.precision().math});

  LstmForward op = inputs_on(stage);
  op.y = as_output(
      stage.input("y", with_nan_padding(converted(downloaded(host.stream(), done.y), DType::f32))));
  op.saved = stage.own(*done.saved);
  op.saved->memory = as_output(
      stage.input("saved", downloaded(host.stream(), done.saved->memory), Stage::contiguous));
  return op;
}

LstmBackward LstmProblem::backward_on(Stage& stage, const LstmForward& forward,
                                      std::uint64_t seed) const {
  Rng rng{seed};
  LstmBackward op{.forward = forward,
                  .grad_y = stage.input("grad_y", with_nan_padding(uniform(rng, shape.y()))),
                  .grad_hn = stage.input("grad_hn", uniform(rng, shape.h())),
                  .grad_cn = stage.input("grad_cn", uniform(rng, shape.c())),
                  .grad_x = stage.output("grad_x", shape.x()),
                  .grad_h0 = stage.output("grad_h0", shape.h()),
                  .grad_c0 = stage.output("grad_c0", shape.c())};
  std::vector<LstmGradients> list(shape.cells());
  for (int cell = 0; cell < shape.cells(); ++cell) {
    for (std::size_t field = 0; const Dims& each : shape.weights(cell)) {
      list[cell].*lstm_gradient_fields[field] =
          stage.output(text("grad_", field_names[field], cell), each);
      ++field;
    }
  }
  op.grad_weights = stage.keep(list);
  return op;
}

LstmForward saving(Stage& stage, LstmForward op) {
  op.saved =
      stage.own(LstmSaved{stage.output("saved", {saved_size(op)}, DType::f32, Stage::contiguous)});
  return op;
}

}  // namespace dlops::test
