// Vectors of f32 from memory of any float dtype, compiled once for each target.

#if defined(DLOPS_CPU_FLOATS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_FLOATS_INL
#undef DLOPS_CPU_FLOATS_INL
#else
#define DLOPS_CPU_FLOATS_INL
#endif

#include <algorithm>

#include "cpu/floats.hpp"
#include "cpu/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Elsewhere Highway may convert in software, and then has no infinity and does not round.
inline constexpr bool converts_f16 = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3;

template <class D, class T>
HWY_INLINE hn::Vec<D> load_floats(D floats, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(floats, from);
  } else if constexpr (std::is_same_v<T, numerics::Bf16>) {
    const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, D>{}, &from->bits);
    return hn::BitCast(floats,
                       hn::ShiftLeft<16>(hn::PromoteTo(hn::Rebind<std::uint32_t, D>{}, bits)));
  } else if constexpr (converts_f16) {
    const auto bits = hn::LoadU(hn::Rebind<std::uint16_t, D>{}, &from->bits);
    return hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, D>{}, bits));
  } else {
    float values[hn::MaxLanes(D{})];
    std::copy_n(from, std::size(values), values);
    return hn::LoadU(floats, values);
  }
}

#if HWY_TARGET != HWY_SCALAR
/// The bits of `Bf16::from` of each lane of two vectors.
template <class V>
HWY_INLINE auto rounded_to_bf16(V first, V second) {
  const hn::RebindToUnsigned<hn::DFromV<V>> words;
  const hn::Repartition<std::uint16_t, hn::DFromV<V>> halves;
  const auto in_upper_half = [=](V values) HWY_ATTR {
    const auto wide = hn::BitCast(words, values);
    const auto nearest = hn::IfThenElse(hn::TestBit(wide, hn::Set(words, 0x10000)),
                                        hn::Add(wide, hn::Set(words, 0x8000)),
                                        hn::Add(wide, hn::Set(words, 0x7fff)));
    return hn::BitCast(halves, hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(values)),
                                              hn::Or(wide, hn::Set(words, 0x400000)), nearest));
  };
  return hn::ConcatOdd(halves, in_upper_half(second), in_upper_half(first));
}
#endif

/// Gives each value the nearest that the dtype holds.
HWY_INLINE void round_all(DType dtype, float* values, int count) {
  if (dtype == DType::bf16) {
#pragma omp simd
    for (int i = 0; i < count; ++i) values[i] = numerics::Bf16::from(values[i]);
  } else if (dtype == DType::f16) {
#pragma omp simd
    for (int i = 0; i < count; ++i) values[i] = numerics::F16::from(values[i]);
  }
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
