// Hopper's tensor cores in integers, which the kernels do not use.

#include <algorithm>
#include <cmath>

#include "contract/contract.hpp"

namespace dlops::test::contract {
namespace {

/// significand * 2^(exponent - fraction_bits)
struct Term {
  std::int64_t significand;
  int exponent;
  int fraction_bits;
};

Term term_of(float value, int fraction_bits, int lowest_exponent) {
  const int exponent = value == 0 ? 0 : std::max(std::ilogb(value), lowest_exponent);
  return {static_cast<std::int64_t>(std::ldexp(double{value}, fraction_bits - exponent)), exponent,
          fraction_bits};
}

Term factor(float value, DType dtype) {
  return dtype == DType::f16 ? term_of(value, 10, -14) : term_of(value, 7, -126);
}

/// Toward zero, if `bits` is negative.
std::int64_t shifted(std::int64_t value, int bits) {
  return bits >= 0 ? value << bits : value / (std::int64_t{1} << std::min(-bits, 62));
}

float step(float sum, std::span<const float> a, std::span<const float> b, DType dtype) {
  std::array<Term, 17> terms{};
  float nonfinite = 0;
  if (std::isfinite(sum)) {
    terms[16] = term_of(sum, 23, -126);
  } else {
    nonfinite = sum;
  }
  for (std::size_t k = 0; k < a.size(); ++k) {
    const float left = nearest(dtype, a[k]);
    const float right = nearest(dtype, b[k]);
    if (!std::isfinite(left) || !std::isfinite(right)) {
      nonfinite += left * right;
      continue;
    }
    const Term first = factor(left, dtype);
    const Term second = factor(right, dtype);
    terms[k] = {first.significand * second.significand, first.exponent + second.exponent,
                2 * first.fraction_bits};
  }
  if (nonfinite != 0) return nonfinite;

  int largest = -133;
  for (const Term& term : terms) {
    if (term.significand != 0) largest = std::max(largest, term.exponent);
  }
  const int unit = largest - 25;
  std::int64_t total = 0;
  for (const Term& term : terms) {
    if (term.significand != 0)
      total += shifted(term.significand, term.exponent - term.fraction_bits - unit);
  }
  const int width = static_cast<int>(std::bit_width<std::uint64_t>(std::abs(total)));
  const int dropped = std::max({0, width - 24, -149 - unit});
  return std::ldexp(static_cast<float>(shifted(total, -dropped)), unit + dropped);
}

}  // namespace

float hopper_chain(std::span<const float> a, std::span<const float> b, DType dtype) {
  float sum = 0;
  for (std::size_t k = 0; k < a.size(); k += 16) {
    const std::size_t terms = std::min<std::size_t>(16, a.size() - k);
    sum = step(sum, a.subspan(k, terms), b.subspan(k, terms), dtype);
  }
  return sum;
}

}  // namespace dlops::test::contract
