#include "reference/reference.hpp"

#include <utility>

#include "support/text.hpp"

namespace dlops::test::reference {

namespace {

/// The bounds are for results in f32.
double last_rounding(DType dtype, double result) {
  if (dtype == DType::f16) return std::max(0x1p-11 * std::abs(result), 0x1p-25);
  return dtype == DType::bf16 ? 0x1p-8 * std::abs(result) : 0;
}

}  // namespace

void Estimates::expect(const Gradient& out, Values values) {
  if (!out.present()) return;
  if (out.accumulate) {
    const Values old = elements<Approx>(out);
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = old[i] + values[i];
  }
  values_[out.data()] = std::move(values);
}

Estimates estimate_any(const AnyOp& op) {
  Estimates estimates;
  std::visit([&](const auto& held) { estimate(held, estimates); }, op);
  return estimates;
}

std::string inaccuracy(const Array& got, const Values& wanted, double slack) {
  constexpr double flushed = 1e-30;  // ops zero tiny values, which a loss scale may then enlarge
  for (std::int64_t i = 0; i < got.size(); ++i) {
    const auto [value, error] = wanted.at(i);
    const double tolerance = (slack * (error + flushed)) + last_rounding(got.dtype(), got[i]);
    const bool close = std::isfinite(tolerance) && std::abs(got[i] - value) <= tolerance;
    if (close || got[i] == value || (std::isnan(value) && std::isnan(got[i]))) continue;
    return text(got.position(i), " is ", got[i], ", not within ", tolerance, " of ", value);
  }
  return {};
}

}  // namespace dlops::test::reference
