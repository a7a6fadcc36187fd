// Arithmetic on several vectors at once, compiled once for each target. An elementary function is a
// long chain of dependent steps, and a core sees too little of a plain loop to overlap the chains.

#if defined(DLOPS_CPU_INTERLEAVED_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_INTERLEAVED_INL
#undef DLOPS_CPU_INTERLEAVED_INL
#else
#define DLOPS_CPU_INTERLEAVED_INL
#endif

#include <iterator>

#include "cpu/vector-inl.hpp"
#include "numerics/elementary.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE::interleaved {

/// Each operation is done on all its vectors before the next begins.
struct Floats {
  static constexpr int vectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;  // as the registers allow
  static constexpr int count = vectors * lanes;

  Floats() = default;
  HWY_INLINE Floats(float value) {
    for (Vector& each : at) each = hn::Set(tag, value);
  }

  Vector at[vectors];
};

#define DLOPS_FOR_EACH_VECTOR(expression)                                \
  Floats result;                                                         \
  for (int i = 0; i < Floats::vectors; ++i) result.at[i] = (expression); \
  return result

using In = const Floats&;

HWY_INLINE Floats load(const float* from) {
  prefetch_beyond(from, Floats::count);
  DLOPS_FOR_EACH_VECTOR(hn::LoadU(tag, from + (i * lanes)));
}
HWY_INLINE Floats operator+(In a, In b) { DLOPS_FOR_EACH_VECTOR(hn::Add(a.at[i], b.at[i])); }
HWY_INLINE Floats operator-(In a, In b) { DLOPS_FOR_EACH_VECTOR(hn::Sub(a.at[i], b.at[i])); }
HWY_INLINE Floats operator*(In a, In b) { DLOPS_FOR_EACH_VECTOR(hn::Mul(a.at[i], b.at[i])); }
HWY_INLINE Floats operator/(In a, In b) { DLOPS_FOR_EACH_VECTOR(hn::Div(a.at[i], b.at[i])); }
HWY_INLINE Floats operator-(In a) { DLOPS_FOR_EACH_VECTOR(hn::Neg(a.at[i])); }
HWY_INLINE Floats abs(In a) { DLOPS_FOR_EACH_VECTOR(hn::Abs(a.at[i])); }
HWY_INLINE Floats fma(In a, In b, In c) { DLOPS_FOR_EACH_VECTOR(fused(a.at[i], b.at[i], c.at[i])); }

/// a < b ? yes : no
HWY_INLINE Floats if_less(In a, In b, In yes, In no) {
  DLOPS_FOR_EACH_VECTOR(hn::IfThenElse(hn::Lt(a.at[i], b.at[i]), yes.at[i], no.at[i]));
}

HWY_INLINE Floats with_sign_of(In size, In sign) {
  DLOPS_FOR_EACH_VECTOR(hn::CopySignToAbs(size.at[i], sign.at[i]));
}

/// value * 2^n, if both are normal, for the n in the low bits of `power`.
HWY_INLINE Floats scaled(In value, In power) {
  const hn::RebindToUnsigned<Tag> words;
  DLOPS_FOR_EACH_VECTOR(
      hn::BitCast(tag, hn::Add(hn::BitCast(words, value.at[i]),
                               hn::ShiftLeft<23>(hn::BitCast(words, power.at[i])))));
}

#undef DLOPS_FOR_EACH_VECTOR

HWY_INLINE void store(In values, float* to) {
  for (int i = 0; i < Floats::vectors; ++i, to += lanes) hn::StoreU(values.at[i], tag, to);
}

/// Whether all are under this size, which a NaN is not.
HWY_INLINE bool are_under(float limit, In x) {
  const hn::RebindToSigned<Tag> integers;
  auto largest = hn::Zero(integers);
  for (const Vector& each : x.at) largest = hn::Max(largest, hn::BitCast(integers, hn::Abs(each)));
  return hn::AllTrue(integers, hn::Lt(largest, hn::Set(integers, numerics::to_bits(limit))));
}

HWY_INLINE Floats flush(In x) { return if_less(abs(x), numerics::flush_limit, 0.0F, x); }

template <const auto& Coefficients, std::size_t From = 0>
HWY_INLINE Floats polynomial(In x) {
  if constexpr (From + 1 == std::size(Coefficients)) {
    return Coefficients[From];
  } else {
    return fma(polynomial<Coefficients, From + 1>(x), x, Coefficients[From]);
  }
}

inline constexpr float exp_limit = 80;

/// `numerics::ScaledExp`, for results that are normal, as they are for sizes under `exp_limit`.
HWY_INLINE Floats exp(In x, In correction = 0.0F) {
  constexpr float rounder = 0x1.8p23F;
  const Floats shifted = fma(x, numerics::log2_e, rounder);
  const Floats n = shifted - rounder;
  const Floats r = fma(n, -numerics::ln2_high, x) + fma(n, -numerics::ln2_low, correction);
  const Floats tail = polynomial<numerics::exp_tail>(r);
  return scaled(fma(r * r, tail, r) + 1.0F, shifted);
}

/// Writes `count` values. `quick(first, to)` writes the `Floats` from `first` on, or returns false,
/// which leaves all the rest to `plain(i)`.
template <class Quick, class Plain>
HWY_INLINE void write_all(float* to, int count, const Quick& quick, const Plain& plain) {
  int done = 0;
  if constexpr (HWY_NATIVE_FMA) {
    for (; done + Floats::count <= count && quick(done, to + done); done += Floats::count)
      prefetch_beyond(to + done, Floats::count);
  }
#pragma omp simd
  for (int i = done; i < count; ++i) to[i] = plain(i);
}

}  // namespace dlops::cpu::HWY_NAMESPACE::interleaved
HWY_AFTER_NAMESPACE();

#endif
