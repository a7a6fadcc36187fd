#include <utility>

#include "core/entry_points.hpp"
#include "core/lowering/dropout.hpp"
#include "core/ops/dropout_checks.hpp"
#include "numerics/random.hpp"

namespace dlops {

namespace core {

template <>
void check(const FillUniform& op, Checker& checker) {
  checker.output("out", op.out, op.out.shape());
  checker.number("low", op.low, finite_in(op.out.dtype()));
  checker.number("high", op.high, finite_in(op.out.dtype()));
  const float width = static_cast<float>(op.high) - static_cast<float>(op.low);
  if (op.high < op.low || !numerics::is_finite(width)) {
    checker.fail("high",
                 "must be at least low and within f32's range of it, but the two are {} and {}",
                 op.high, op.low);
  }
  checker.counter("key.call", op.key.call);
}

template <>
void check(const FillNormal& op, Checker& checker) {
  checker.output("out", op.out, op.out.shape());
  checker.number("mean", op.mean, finite_in(op.out.dtype()));
  checker.number("stddev", op.stddev, non_negative);
  checker.counter("key.call", op.key.call);
}

template <>
void check(const Dropout& op, Checker& checker) {
  checker.output("y", op.y, op.x.present() ? op.x.shape() : op.y.shape());
  if (is_same_view(op.x, op.y)) {
    checker.in_place(op.x, op.y);
  } else {
    checker.input("x", op.x, op.y.shape());
  }
  checker.enumerator("axes", op.axes, DropoutAxes::step_sample);
  if (op.axes != DropoutAxes::sample) checker.rank_at_least("x", op.x, 2);
  checker.scalar("p", op.p, probability);
  const numerics::DropoutShape shape = dropout_shape(op);
  if (shape.features > 4 * max_dropout_steps) {
    checker.fail("x", "has {} features in a sample, past the limit of 2^34", shape.features);
  }
  check_mask_origin(op, shape.steps, checker);
}

}  // namespace core

DLOPS_ENTRY_POINTS(FillUniform);
DLOPS_ENTRY_POINTS(FillNormal);
DLOPS_ENTRY_POINTS(Dropout);

void v1::shuffle(std::span<std::int64_t> values, const RandomKey& key) {
  std::vector<core::Footprint> footprints;
  core::Checker("shuffle", Device::cpu(), footprints).counter("key.call", key.call);
  const numerics::PhiloxKey derived = numerics::derive_key(key, numerics::Purpose::shuffle);
  for (std::uint64_t count = values.size(); count > 1; --count) {
    const auto words = numerics::philox(numerics::philox_counter(count - 1, 0), derived);
    const __uint128_t random = words.first | (std::uint64_t{words.second} << 32);
    std::swap(values[count - 1], values[static_cast<std::size_t>((random * count) >> 64)]);
  }
}

}  // namespace dlops
