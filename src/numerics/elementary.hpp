#pragma once

// exp, log and their relatives from correctly rounded operations alone. The polynomials are
// minimax fits on the intervals named. Changing a digit here changes Safe's bits.

#include "numerics/basics.hpp"

namespace dlops::numerics {

inline constexpr float ln2_high = 0x1.62e4p-1F;  // short, so that multiples of it are exact
inline constexpr float ln2_low = 1.42860677e-6F;
inline constexpr float log2_e = 1.44269502F;

inline constexpr float exp_tail[] = {0.49999994F, 0.166665211F, 0.0416682661F, 0.0083686756F,
                                     0.00138207432F};
inline constexpr float log_tail[] = {-0.5F,         0.333333313F,  -0.250008225F,
                                     0.200012505F,  -0.166233167F, 0.142012626F,
                                     -0.131601483F, 0.12764892F,   -0.0763854906F};
inline constexpr float rough_log_slope[] = {1.0F, -1.0F, 0.5F};
/// For sizes under 0.7.
inline constexpr float tanh_tail[] = {-0.333331972F, 0.133292526F, -0.053567484F, 0.0201127287F,
                                      -0.00515593588F};
inline constexpr float normal_tail_factor[] = {
    0.486055791F,   -0.096526891F,  -0.016431924F,    0.0451676995F,    -0.0227316618F,
    0.00113053061F, 0.00300429016F, -0.000263577007F, -0.000459404109F, -7.06585924e-05F};

/// exp(x + correction) as `mantissa * 2^n`, for |x| <= 89 and a correction within x's rounding
/// error.
struct ScaledExp {
  DLOPS_SHARED ScaledExp(float x, float correction) {
    constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
    const float shifted = fma(x, log2_e, rounder);
    const float n = shifted - rounder;
    const float r = fma(n, -ln2_high, x) + fma(n, -ln2_low, correction);  // |r| <= 0.3467
    const float tail = polynomial<exp_tail>(r);
    mantissa = fma(r * r, tail, r) + 1.0F;
    n_in_low_bits = static_cast<std::uint32_t>(to_bits(shifted));
  }

  /// For x in [-87, 88].
  [[nodiscard]] DLOPS_SHARED float value() const {
    return mantissa * from_bits(static_cast<std::int32_t>((n_in_low_bits << 23) + (127 << 23)));
  }

  float mantissa;
  std::uint32_t n_in_low_bits;
};

/// 0 for x < -87.
DLOPS_SHARED float exp(float x) {
  const bool vanishes = x < -87.0F;
  const ScaledExp parts(vanishes ? 0.0F : (x > 89.0F ? 89.0F : x), 0.0F);
  // 2^n is applied in two halves, since 2^128 is no float.
  const auto biased = static_cast<std::int32_t>((parts.n_in_low_bits + 254) & 0x1ff);
  const std::int32_t half = biased >> 1;
  const float result = parts.mantissa * from_bits(half << 23) * from_bits((biased - half) << 23);
  return vanishes ? 0.0F : result;
}

/// The same bits in fewer steps, for an x that is at most 88 or NaN.
DLOPS_SHARED float moderate_exp(float x, float correction = 0.0F) {
  const bool vanishes = x < -87.0F;
#ifdef __CUDA_ARCH__
  const ScaledExp parts(x, correction);
#else
  const ScaledExp parts(vanishes ? 0.0F : x, correction);  // or it might meet a slow denormal
#endif
  const float result = parts.value();
  return vanishes ? 0.0F : result;
}

DLOPS_SHARED float log(float x) {
  constexpr std::int32_t root_half_bits = 0x3f3504f3;
  const bool denormal = x < 0x1p-126F;
  const std::int32_t distance = to_bits(abs(denormal ? x * 0x1p23F : x)) - root_half_bits;
  const auto exponent = static_cast<float>((distance >> 23) - (denormal ? 23 : 0));
  const float f = from_bits((distance & 0x7fffff) + root_half_bits) - 1.0F;  // in [-0.293, 0.415)
  const float tail = polynomial<log_tail>(f);
  const float result = fma(exponent, ln2_high, fma(f * f, tail, exponent * ln2_low) + f);
  const float at_most_zero = x == 0.0F ? -infinity : not_a_number;
  return x > 0.0F ? (x < infinity ? result : x) : at_most_zero;
}

/// log(1 + x) for x in [0, 1]. What the sum rounds away is put back along the logarithm's slope,
/// for which a rough 1 / (1 + x) is enough.
DLOPS_SHARED float log1p(float x) {
  const float sum = 1.0F + x;
  return fma(x - (sum - 1.0F), polynomial<rough_log_slope>(x), log(sum));
}

/// The correctly rounded a / b, for b in [1, 2^30] and a +0 or of a size in [2^-30, 16], or smaller
/// if b is 1. A GPU's own division is these steps and a branch for the other cases, which would
/// keep neighbouring divisions from overlapping.
DLOPS_SHARED float moderate_quotient(float a, float b) {
#ifdef __CUDA_ARCH__
  float rough = 0;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(rough) : "f"(b));
  const float reciprocal = fma(rough, fma(-b, rough, 1.0F), rough);
  const float quotient = a * reciprocal;
  return fma(reciprocal, fma(-b, quotient, a), quotient);
#else
  return a / b;
#endif
}

DLOPS_SHARED float tanh(float x) {
  const float size = abs(x);
  const float square = size < 0x1p-20F ? 0.0F : size * size;
  const float tail = polynomial<tanh_tail>(square);
  const float near_zero = fma(square * tail, size, size);
  const float far =
      1.0F -
      moderate_quotient(2.0F, ScaledExp(size > 10.0F ? 20.0F : size + size, 0.0F).value() + 1.0F);
  return __builtin_copysignf(size < 0.7F ? near_zero : far, x);
}

DLOPS_SHARED float sigmoid(float x) {
  const float decay = moderate_exp(-abs(x));
  return moderate_quotient(x < 0.0F ? decay : 1.0F, 1.0F + decay);
}

/// exp(-x²/2), with the square's rounding error carried along. 0 for |x| > 13.2.
DLOPS_SHARED float gaussian(float x) {
  const float size = abs(x) > 14.0F ? 14.0F : abs(x);
  const float minus_half = -0.5F * size;
  const float exponent = minus_half * size;
  return moderate_exp(exponent, fma(minus_half, size, -exponent));
}

/// The standard normal distribution function, erfc(-x / √2) / 2.
DLOPS_SHARED float normal_cdf(float x) {
  const float size = abs(x) > 14.0F ? 14.0F : abs(x);
  // The upper tail is gaussian / (size + 1) times a factor that stays between 0.42 and 0.53.
  const float q = moderate_quotient(size - 3.0F, size + 3.0F);
  const float factor = polynomial<normal_tail_factor>(q);
  const float tail = gaussian(x) * moderate_quotient(factor, size + 1.0F);
  return x < 0.0F ? tail : 1.0F - tail;
}

}  // namespace dlops::numerics
