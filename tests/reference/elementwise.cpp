// Only the contract can say which random bits are drawn. These check what is made of them.

#include <numbers>

#include "contract/contract.hpp"
#include "reference/reference.hpp"

namespace dlops::test::reference {

void estimate(const Dropout& op, Estimates& out) {
  const std::vector<bool> kept = contract::kept_elements(op);
  Values y = elements<Approx>(op.x);
  for (std::size_t i = 0; i < y.size(); ++i) y[i] = kept[i] ? y[i] / rounded(1 - number(op.p)) : 0;
  out.expect(op.y, y);
}

void estimate(const FillUniform& op, Estimates& out) {
  const auto words = contract::random_words(op.key, contract::Purpose::uniform, op.out.numel());
  Values values(op.out.numel());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Approx unit{words[i] * 0x1p-32, 0x1p-24};
    values[i] = rounded(op.low) + unit * (rounded(op.high) - rounded(op.low));
  }
  out.expect(op.out, values);
}

void estimate(const FillNormal& op, Estimates& out) {
  const auto words = contract::random_words(op.key, contract::Purpose::normal, op.out.numel());
  Values values(op.out.numel());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::uint32_t radius_word = words[i & ~std::size_t{1}];
    const std::uint32_t angle_word = words[i | 1];
    const Approx radius = sqrt(-2 * log(rounded((radius_word | 1) * 0x1p-32)));
    const double right_angles =
        (static_cast<std::int32_t>(angle_word) * 0x1p-32) + (angle_word & 3);
    const double angle = right_angles * std::numbers::pi / 2;
    const Approx direction{i % 2 == 0 ? std::cos(angle) : std::sin(angle), 3 * roundoff};
    values[i] = rounded(op.mean) + op.stddev * radius * direction;
  }
  out.expect(op.out, values);
}

void estimate(const Copy& op, Estimates& out) {
  out.expect(op.destination, elements<Approx>(op.source));
}

void estimate(const Fill& op, Estimates& out) {
  const DType dtype = op.out.dtype();
  Approx value = dtype == DType::f32 ? rounded(op.value) : op.value;
  if (is_narrow(dtype)) value = nearest(dtype, static_cast<float>(op.value));
  out.expect(op.out, Values(op.out.numel(), value));
}

void estimate(const Checksum& op, Estimates& out) {
  out.expect(op.out, {static_cast<double>(contract::checksum(op))});
}

}  // namespace dlops::test::reference
