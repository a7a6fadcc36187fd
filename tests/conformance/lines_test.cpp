#include "conformance/lines.hpp"
#include "conformance/check.hpp"

namespace dlops::test {
namespace {

/// With lines along the middle axis: lengths on each side of a change of path, and problems that
/// several CPU threads share by lines or by pieces.
std::vector<Dims> line_shapes() {
  std::vector<Dims> shapes{{0, 5, 2},     {3, 0, 2},    {3, 0, 1},     {2, 5, 0},
                           {1, 1, 1},     {40, 1, 3},   {3000, 7, 1},  {1, 40003, 1},
                           {1, 2100, 17}, {2, 9, 1100}, {3, 1, 11000}, {2, 2, 16500}};
  Rng rng{6};
  for (const std::int64_t power : {8, 32, 256, 1024}) {
    for (const std::int64_t length : {power, power + 1}) {
      shapes.emplace_back(rng.between(1, 4000 / length), length, 1);
      shapes.emplace_back(rng.between(1, 2), length, rng.between(2, power < 256 ? 40 : 3));
    }
  }
  return shapes;
}

/// Draws a case from its shape and axis. `packed` tensors keep their strides in every layout.
using BuildAlong = AnyOp (*)(Builder& builder, const Dims& shape, int axis, bool packed);

Cases cases_along_an_axis(const Stream& stream, bool can_be_exact, BuildAlong build) {
  Cases cases{can_be_exact};
  for (const Dims& shape : shapes_for_each_tile) {
    cases.add_essential(numel(shape) * element_cost,
                        [=](Builder& builder) { return build(builder, shape, 1, true); });
  }
  const auto packed_rows = [=](const Dims& shape) {
    return [=](Builder& builder) { return build(builder, shape, -1, true); };
  };
  for (const Dims& shape : shapes_for_each_row_plan)
    cases.add_essential(numel(shape) * element_cost, packed_rows(shape));
  // On the CPU, few lines share a run: fewer than a vector has lanes, and one more than it has.
  for (const Dims& shape : {Dims{1, 4099, 2}, {1, 300, 7}, {1, 333, 17}}) {
    cases.add(numel(shape) * element_cost,
              [=](Builder& builder) { return build(builder, shape, 1, true); });
  }
  for (const Dims& shape : shapes_of_many_rows(stream))
    cases.add(numel(shape) * element_cost, packed_rows(shape));
  for (const Dims& shape : {Dims{0, 4},
                            {2},
                            {9000, 2},
                            {2, 900, 17},
                            {35, 61},
                            {21, 100},
                            {5, 512},
                            {5, 513},
                            {531, 256},
                            {531, 257},
                            {3, 4097},
                            {1, 65536},
                            {1, 65537}})
    cases.add(numel(shape) * element_cost, packed_rows(shape));
  const auto add = [&](const Dims& shape, int axis) {
    cases.add(numel(shape) * element_cost,
              [=](Builder& builder) { return build(builder, shape, axis, false); });
  };
  for (const Dims& shape : line_shapes()) add(shape, 1);
  Rng rng{7};
  for (int rank = 1; rank <= max_rank; ++rank) {
    const Dims shape = random_shape(rng, rank, 1500);
    add(shape, static_cast<int>(rng.between(-rank, rank - 1)));
  }
  return cases;
}

ConstTensorView line_input(Builder& builder, const char* name, const Dims& shape, bool packed,
                           double low = -1, double high = 1) {
  if (!packed) return builder.input(name, shape, low, high);
  return builder.stage().input(name, builder.values(shape, low, high), Stage::contiguous);
}

Gradient line_gradient(Builder& builder, const char* name, const Dims& shape, bool packed) {
  if (!packed) return builder.gradient(name, shape);
  return builder.stage().output(name, shape, DType::f32, Stage::contiguous);
}

AnyOp log_softmax_case(Builder& builder, const Dims& shape, int axis, bool packed) {
  return LogSoftmaxForward{.x = line_input(builder, "x", shape, packed, -12, 4),
                           .y = builder.stage().output("y", shape, DType::f32, packed),
                           .axis = builder.note("axis", axis)};
}

AnyOp log_softmax_gradient_case(Builder& builder, const Dims& shape, int axis, bool packed) {
  return LogSoftmaxBackward{.y = line_input(builder, "y", shape, packed, -8, 0),
                            .grad_y = line_input(builder, "grad_y", shape, packed),
                            .grad_x = line_gradient(builder, "grad_x", shape, packed),
                            .axis = builder.note("axis", axis)};
}

Sum sum_case(Builder& builder, const Dims& shape, const Dims& reduced, bool packed) {
  Sum op{.x = line_input(builder, "x", shape, packed),
         .y = builder.gradient("y", reduced),
         .mean = builder.flag("mean")};
  if (op.mean && (builder.exact() || builder.rng().one_in(3)))
    op.divisor = builder.scalar("divisor", builder.choose("divisor", {8}, {37.5}));
  return op;
}

DEVICE_TEST_CASE("LogSoftmaxForward kernels keep their guarantees", "[conformance][lines]") {
  check_conformance<LogSoftmaxForward>(
      stream, cases_along_an_axis(stream, /*can_be_exact=*/false, log_softmax_case));
}

DEVICE_TEST_CASE("LogSoftmaxBackward kernels keep their guarantees", "[conformance][lines]") {
  Cases cases = cases_along_an_axis(stream, /*can_be_exact=*/false, log_softmax_gradient_case);
  cases.add_essential(500 * element_cost, [](Builder& builder) {
    return LogSoftmaxBackward{.y = builder.input("y", {10, 50}, -8, 0),
                              .grad_y = builder.input("grad_y", {10, 50}),
                              .grad_x = accumulate(builder.update("grad_x", {10, 50}))};
  });
  check_conformance<LogSoftmaxBackward>(stream, cases);
}

DEVICE_TEST_CASE("Sum kernels keep their guarantees", "[conformance][lines]") {
  Cases cases =
      cases_along_an_axis(stream, /*can_be_exact=*/true,
                          [](Builder& builder, const Dims& shape, int axis, bool packed) -> AnyOp {
                            Dims reduced = shape;
                            reduced[axis < 0 ? axis + shape.size() : axis] = 1;
                            return sum_case(builder, shape, reduced, packed);
                          });
  // Axes that cannot be merged, in long runs and in short; then no axes, and no terms.
  for (const auto& axes : {std::pair{Dims{3, 2, 700}, Dims{2, 1}},
                           {{40, 3, 5}, {3, 1}},
                           {{6, 3, 13, 20}, {3, 1, 20}},
                           {{4, 5}, {4, 5}},
                           {{}, {}},
                           {{0, 3}, {3}}}) {
    cases.add_essential(numel(axes.first) * element_cost, [=](Builder& builder) {
      return sum_case(builder, axes.first, axes.second, true);
    });
  }
  Rng rng{8};
  for (int round = 0; round < 4 * max_rank; ++round) {
    const Dims shape = random_shape(rng, 1 + (round % max_rank), 1500);
    const Dims reduced = round < 4 ? Dims{} : random_reduction(rng, shape);
    cases.add(numel(shape) * element_cost,
              [=](Builder& builder) { return sum_case(builder, shape, reduced, false); });
  }
  check_conformance<Sum>(stream, cases);
}

}  // namespace
}  // namespace dlops::test
