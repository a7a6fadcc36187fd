#pragma once

// The operations that every definition is built from. Both back ends compile this folder, and the
// functions select rather than branch so that the CPU's loops over them vectorise.

#include <cstdint>
#include <limits>

#ifdef __CUDACC__
#define DLOPS_SHARED __host__ __device__ __forceinline__
#else
#define DLOPS_SHARED inline __attribute__((always_inline))
#endif

namespace dlops::numerics {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// The dot product's order: FMA chains, added in order within a group, and then the groups.
inline constexpr int chain_terms = 256;
inline constexpr int group_chains = 16;
inline constexpr int group_terms = chain_terms * group_chains;

DLOPS_SHARED float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
DLOPS_SHARED float abs(float x) { return __builtin_fabsf(x); }
DLOPS_SHARED float sqrt(float x) { return __builtin_sqrtf(x); }

DLOPS_SHARED std::int32_t to_bits(float x) { return __builtin_bit_cast(std::int32_t, x); }
DLOPS_SHARED float from_bits(std::int32_t bits) { return __builtin_bit_cast(float, bits); }

DLOPS_SHARED bool is_finite(float x) { return abs(x) < infinity; }

template <class T>
DLOPS_SHARED T max_keeping_nan(T first, T second) {
  return first > second || __builtin_isnan(first) ? first : second;
}

/// How a tree joins two values. Zero is neutral for both, since only sizes are compared.
struct Add {
  template <class T>
  DLOPS_SHARED T operator()(T first, T second) const {
    return first + second;
  }
};

struct Largest {
  template <class T>
  DLOPS_SHARED T operator()(T first, T second) const {
    return max_keeping_nan(first, second);
  }
};

inline constexpr float flush_limit = 0x1p-120F;

/// Keeps values that would soon be denormal, and so very slow on x86, out of later arithmetic.
DLOPS_SHARED float flush(float x) { return abs(x) < flush_limit ? 0.0F : x; }

/// c[0] + c[1] x + c[2] x² + ..., by Horner's rule.
template <const auto& Coefficients, int From = 0>
DLOPS_SHARED float polynomial(float x) {
  constexpr float lowest = Coefficients[From];
  if constexpr (From + 1 == sizeof Coefficients / sizeof lowest) {
    return lowest;
  } else {
    return fma(polynomial<Coefficients, From + 1>(x), x, lowest);
  }
}

constexpr std::int64_t ceil_div(std::int64_t count, std::int64_t unit) {
  return (count + unit - 1) / unit;
}

constexpr std::int64_t round_up(std::int64_t count, std::int64_t unit) {
  return ceil_div(count, unit) * unit;
}

}  // namespace dlops::numerics
