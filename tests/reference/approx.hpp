#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace dlops::test {

/// A float64 value, with a first-order bound on the error of computing it in fp32. Formulas written
/// with it find their own tolerance: tight in general, and wide only where terms cancel.
struct Approx {
  Approx(double exact = 0, double bound = 0) : value(exact), error(bound) {}

  double value;
  double error;
};

inline constexpr double roundoff = 0x1p-24;

/// The result of `roundings` operations on arguments whose errors add up to `inherited`.
inline Approx rounded(double value, double inherited = 0, double roundings = 1) {
  return {value, inherited + (roundings * roundoff * std::abs(value))};
}

inline Approx operator-(Approx x) { return {-x.value, x.error}; }
inline Approx operator+(Approx a, Approx b) {
  return rounded(a.value + b.value, a.error + b.error);
}
inline Approx operator-(Approx a, Approx b) { return a + -b; }

inline Approx operator*(Approx a, Approx b) {
  return rounded(a.value * b.value, (a.error * std::abs(b.value)) + (b.error * std::abs(a.value)));
}

inline Approx operator/(Approx a, Approx b) {
  const double quotient = a.value / b.value;
  return rounded(quotient, (a.error + (b.error * std::abs(quotient))) / std::abs(b.value));
}

/// An elementary function of `x`, given its value and slope there.
inline Approx function_of(Approx x, double value, double slope) {
  return rounded(value, x.error * std::abs(slope), 3);
}

inline Approx exp(Approx x) { return function_of(x, std::exp(x.value), std::exp(x.value)); }
inline Approx log(Approx x) { return function_of(x, std::log(x.value), 1 / x.value); }

inline Approx tanh(Approx x) {
  const double value = std::tanh(x.value);
  return function_of(x, value, 1 - (value * value));
}

inline Approx sqrt(Approx x) {
  const double root = std::sqrt(x.value);
  return rounded(root, root - std::sqrt(std::max(x.value - x.error, 0.0)));
}

/// A sum in any reasonable order.
class RunningSum {
 public:
  void add(Approx term) {
    total_.value += term.value;
    total_.error += term.error + (6 * roundoff * std::abs(term.value));
  }
  [[nodiscard]] Approx total() const { return total_; }

 private:
  Approx total_;
};

inline Approx sum(std::span<const Approx> terms) {
  RunningSum all;
  for (const Approx term : terms) all.add(term);
  return all.total();
}

inline Approx dot(std::span<const Approx> a, std::span<const Approx> b) {
  RunningSum products;
  for (std::size_t k = 0; k < a.size(); ++k) products.add(a[k] * b[k]);
  return products.total();
}

}  // namespace dlops::test
