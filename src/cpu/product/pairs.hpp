#pragma once

// VDPBF16PS extends a chain by a pair of bf16 terms. It is two FMAs, the upper halves' first,
// except that it flushes denormals. So it has the contract's bits wherever none can arise.

namespace dlops::cpu {

/// Whether this CPU has that instruction, and gains by it.
bool has_fast_pairs();
/// Whether the target in use can take it too, and it has given some known answers.
bool target_multiplies_pairs();

constexpr int pairs_in(int terms) { return (terms + 1) / 2; }

/// Whether no factor and no sum can be denormal, given the least biased exponent among each
/// operand's values other than 0. Every product, and so every sum, is then a multiple of 2^-126.
constexpr bool pairs_are_exact(int a_exponent, int b_exponent) {
  constexpr int last_place = 127 + 7;
  return a_exponent > 0 && b_exponent > 0 && a_exponent + b_exponent - (2 * last_place) >= -126;
}

}  // namespace dlops::cpu
