#pragma once

// Elements as bit patterns, for checksums and comparisons.

#include <cstdint>

#include "dlops/core/dtype.hpp"
#include "numerics/basics.hpp"

namespace dlops::numerics {

/// `Bits` is the unsigned type of the element's size.
template <class Bits>
DLOPS_SHARED Bits load_bits(const void* data, std::int64_t index) {
  Bits bits = 0;
  __builtin_memcpy(&bits,
                   __builtin_assume_aligned(static_cast<const Bits*>(data) + index, sizeof bits),
                   sizeof bits);
  return bits;
}

/// Any larger magnitude is a NaN.
DLOPS_SHARED std::uint64_t infinity_bits(DType dtype) {
  if (dtype == DType::f16) return 0x7c00;
  if (dtype == DType::bf16) return 0x7f80;
  if (dtype == DType::f32) return 0x7f800000;
  return dtype == DType::f64 ? 0x7ff0000000000000 : ~std::uint64_t{0};
}

/// Zero-extended, and with all NaNs as one.
template <class Bits>
DLOPS_SHARED std::uint64_t canonical(Bits bits, std::uint64_t infinity_of_dtype) {
  const Bits magnitude = bits & (static_cast<Bits>(~Bits{0}) >> 1);
  return magnitude > infinity_of_dtype ? ~std::uint64_t{0} : bits;
}

/// `mix` for a value under 2³⁰, which its first step leaves as it is.
DLOPS_SHARED std::uint64_t mix_small(std::uint64_t value) {
  value *= 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

/// SplitMix64's finaliser, which is one-to-one.
DLOPS_SHARED std::uint64_t mix(std::uint64_t value) { return mix_small(value ^ (value >> 30)); }

/// A sum of keyed terms, rather than a chain, so that it can be computed in any order.
struct ChecksumProblem {
  const void* data;
  std::int64_t count;
  int element_bytes;
  std::uint64_t infinity;
  std::uint64_t seed;
  bool chain;
  std::int64_t* out;

  template <class Bits>
  [[nodiscard]] DLOPS_SHARED std::uint64_t term(std::int64_t index, Bits bits) const {
    return mix(mix(index + 1) ^ canonical(bits, infinity));
  }

  DLOPS_SHARED void finish(std::uint64_t sum_of_terms) const {
    const std::uint64_t start = chain ? seed + *out : seed;
    *out = static_cast<std::int64_t>(mix(mix(start + count) + sum_of_terms));
  }
};

}  // namespace dlops::numerics
