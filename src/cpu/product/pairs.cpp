#include <limits>

#include "cpu/product/pairs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3

/// Whether the instruction gives the bits of two FMAs in order, where other arithmetic would not.
HWY_NOINLINE bool pairs_give_known_answers() {
  struct Question {
    float sum, a0, b0, a1, b1, answer;
  };
  constexpr float infinity = std::numeric_limits<float>::infinity();
  static constexpr Question questions[] = {
      {1, 0x1p-24F, 1, 0x1p-24F, 1, 1},                      // each sum is rounded, ties to even
      {1, 0x1p-24F, 1, -1, 1, 0},                            // in this order
      {1, 0x1.8p-24F, 1, 0, 0, 0x1.000002p0F},               // to the nearest
      {0x1.000002p0F, 0, 0, 0x1p-24F, 1, 0x1.000004p0F},     // the second too
      {0x1p-100F, 0x1.02p0F, 0x1.02p0F, -1, 1, 0x1.01p-6F},  // no product is rounded
      {-0x1p127F, 0x1p64F, 0x1p64F, 0, 0, 0x1p127F},         // or overflows
      {0x1p127F, 0x1p127F, 1, -0x1p127F, 1, infinity},       // but the first sum does
      {0, 0x1.02p-56F, 0x1.02p-56F, -0x1.04p-56F, 0x1p-56F, 0x1p-126F}};
  const auto pair = [](float first, float second) HWY_ATTR {
    const auto bits = [](float value) { return std::uint32_t{numerics::Bf16::from(value).bits}; };
    return hn::BitCast(tag, hn::Set(pair_tag, (bits(first) << 16) | bits(second)));
  };
  bool agrees = true;
  for (const auto& [sum, a0, b0, a1, b1, answer] : questions) {
    const Vector found = extended<Slot::pair>(pair(a0, a1), pair(b0, b1), hn::Set(tag, sum));
    agrees = agrees && hn::AllTrue(tag, hn::Eq(found, hn::Set(tag, answer)));
  }
  // The rounding to bf16, of a tie in each direction.
  const auto ties = rounded_normals(hn::Set(tag, 0x1.01p0F), hn::Set(tag, 0x1.03p0F));
  const auto evens = hn::IfThenElse(hn::FirstN(half_tag, lanes), hn::Set(half_tag, 0x3f80),
                                    hn::Set(half_tag, 0x3f82));
  return agrees && hn::AllTrue(half_tag, hn::Eq(ties, evens));
}

bool multiplies_pairs() {
  static const bool does = has_fast_pairs() && pairs_give_known_answers();
  return does;
}

#else

bool multiplies_pairs() { return false; }

#endif

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(multiplies_pairs);

bool has_fast_pairs() {
#if HWY_ARCH_X86
  // AMD's cores start it as often as an FMA. On Intel's it is slower than the two that it replaces.
  static const bool has = [] {
    __builtin_cpu_init();
    return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16");
  }();
  return has;
#else
  return false;
#endif
}

bool target_multiplies_pairs() { return DLOPS_DISPATCH(multiplies_pairs)(); }

}  // namespace dlops::cpu
#endif
