// Helpers for whole vectors of floats, compiled once for each target.

#if defined(DLOPS_CPU_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_VECTOR_INL
#undef DLOPS_CPU_VECTOR_INL
#else
#define DLOPS_CPU_VECTOR_INL
#endif

#include "cpu/floats-inl.hpp"
#include "numerics/product.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
inline constexpr Tag tag;
inline constexpr int lanes = static_cast<int>(hn::MaxLanes(tag));

/// Asks for what a later step takes of an array that is read in order, `count` floats at a time.
/// The core does not reach its loads in time where each step has much else to do.
HWY_INLINE void prefetch_beyond(const float* now, int count) {
  constexpr std::uintptr_t ahead = 4096;
  for (int line = 0; line < count; line += line_floats) {
    const auto later = reinterpret_cast<std::uintptr_t>(now + line) + ahead;  // maybe past the end
    __builtin_prefetch(reinterpret_cast<void*>(later));  // NOLINT(*-int-to-ptr)
  }
}

/// a * b + c with one rounding. Highway's MulAdd has two where the target lacks FMA.
template <class V>
HWY_INLINE V fused(V a, V b, V c) {
#if HWY_NATIVE_FMA
  return hn::MulAdd(a, b, c);
#else
  constexpr hn::DFromV<V> floats;
  float values[3][hn::MaxLanes(floats)];
  hn::StoreU(a, floats, values[0]);
  hn::StoreU(b, floats, values[1]);
  hn::StoreU(c, floats, values[2]);
  for (std::size_t lane = 0; lane < hn::MaxLanes(floats); ++lane) {
    values[2][lane] = numerics::fma(values[0][lane], values[1][lane], values[2][lane]);
  }
  return hn::LoadU(floats, values[2]);
#endif
}

/// Reads `count` floats and no more; the other lanes are 0.
HWY_INLINE Vector load_first(const float* from, std::int64_t count) {
  if (count >= lanes) return hn::LoadU(tag, from);
#if HWY_MEM_OPS_MIGHT_FAULT
  float values[lanes];
  for (int lane = 0; lane < lanes; ++lane) values[lane] = lane < count ? from[lane] : 0.0F;
  return hn::LoadU(tag, values);
#else
  return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
#endif
}

template <class Narrow>
HWY_NOINLINE Vector load_part(const Narrow* from, std::int64_t count) {
  Narrow values[lanes] = {};
  std::copy_n(from, count, values);
  return load_floats(tag, values);
}

template <class Narrow>
HWY_INLINE Vector load_first(const Narrow* from, std::int64_t count) {
  if (count >= lanes) return load_floats(tag, from);
#if HWY_MEM_OPS_MIGHT_FAULT || HWY_TARGET != HWY_AVX3
  return load_part(from, count);
#else
  const hn::Rebind<std::uint16_t, Tag> words;
  const auto bits = hn::MaskedLoad(hn::FirstN(words, count), words, &from->bits);
  if constexpr (std::is_same_v<Narrow, numerics::Bf16>) {
    return hn::BitCast(tag, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<Tag>{}, bits)));
  } else {
    return hn::PromoteTo(tag, hn::BitCast(hn::Rebind<hwy::float16_t, Tag>{}, bits));
  }
#endif
}

HWY_INLINE void store_first(Vector values, float* to, std::int64_t count) {
  if (count >= lanes) {
    hn::StoreU(values, tag, to);
    return;
  }
#if HWY_MEM_OPS_MIGHT_FAULT
  float all[lanes];
  hn::StoreU(values, tag, all);
  for (int lane = 0; lane < lanes; ++lane) {
    if (lane < count) to[lane] = all[lane];
  }
#else
  hn::BlendedStore(values, hn::FirstN(tag, count), tag, to);
#endif
}

/// Adds a finished chain to the first `count` sums. The first chain is added to +0.
HWY_INLINE void add_chain(Vector chain, float* sums, std::int64_t count, bool first) {
  store_first(hn::Add(first ? hn::Zero(tag) : load_first(sums, count), chain), sums, count);
}

/// Loads `rows` runs of `count` floats, so that square[k] holds the kth of each. The rest is 0.
template <class T>
HWY_INLINE void load_transposed(const T* from, std::int64_t stride, std::int64_t rows,
                                std::int64_t count, Vector (&square)[lanes]) {
  if (rows >= lanes && count >= lanes) {
#pragma GCC unroll 16
    for (int row = 0; row < lanes; ++row) square[row] = load_floats(tag, from + (row * stride));
  } else {
#pragma GCC unroll 16
    for (int row = 0; row < lanes; ++row) {
      square[row] = row < rows ? load_first(from + (row * stride), count) : hn::Zero(tag);
    }
  }
#if HWY_TARGET != HWY_SCALAR
  // Each round rotates the bits of an element's index by one.
#pragma GCC unroll 4
  for (int round = 1; round < lanes; round *= 2) {
    Vector next[lanes];
#pragma GCC unroll 8
    for (int pair = 0; pair < lanes / 2; ++pair) {
      next[pair] = hn::ConcatEven(tag, square[(2 * pair) + 1], square[2 * pair]);
      next[(lanes / 2) + pair] = hn::ConcatOdd(tag, square[(2 * pair) + 1], square[2 * pair]);
    }
#pragma GCC unroll 16
    for (int row = 0; row < lanes; ++row) square[row] = next[row];
  }
#endif
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
