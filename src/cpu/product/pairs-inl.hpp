// Packs and multiplies pairs of bf16 terms, on the one target that can.
//
// A pair takes the place of a float, with the earlier term in its upper half. An odd term is paired
// with 0.

#if defined(DLOPS_CPU_PRODUCT_PAIRS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_PRODUCT_PAIRS_INL
#undef DLOPS_CPU_PRODUCT_PAIRS_INL
#else
#define DLOPS_CPU_PRODUCT_PAIRS_INL
#endif

#include <algorithm>

#include "cpu/product/pack-inl.hpp"
#include "cpu/product/pairs.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

/// What an element of a packed operand holds.
enum class Slot : std::uint8_t { term, pair };

template <Slot Kind>
HWY_INLINE Vector extended(Vector a, Vector b, Vector chain) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (Kind == Slot::pair) {
    // The intrinsic would need a target of its own, and so another copy of every kernel.
    asm("vdpbf16ps %2, %1, %0" : "+v"(chain.raw) : "v"(a.raw), "v"(b.raw));
    return chain;
  }
#else
  static_assert(Kind == Slot::term);
#endif
  return fused(a, b, chain);
}

#if HWY_TARGET == HWY_AVX3

/// The least biased exponent among values other than 0.
class LeastExponent {
 public:
  HWY_INLINE LeastExponent() : least_(hn::Set(half_tag, 0xffff)) {}

  HWY_INLINE void include(Vector pairs) {
    // Doubling drops the sign, and taking 1 away makes 0 the largest.
    const auto halves = hn::BitCast(half_tag, pairs);
    least_ = hn::Min(least_, hn::Sub(hn::Add(halves, halves), hn::Set(half_tag, 1)));
  }

  [[nodiscard]] HWY_INLINE int value() const {
    const auto words = hn::BitCast(pair_tag, least_);
    const auto lesser =
        hn::Min(hn::ShiftRight<16>(words), hn::And(words, hn::Set(pair_tag, 0xffff)));
    return static_cast<int>((hn::GetLane(hn::MinOfLanes(pair_tag, lesser)) + 1) >> 8);
  }

 private:
  hn::Vec<decltype(half_tag)> least_;
};

/// The pairs of `count` adjacent terms.
HWY_INLINE Vector load_pairs(const numerics::Bf16* from, std::int64_t count) {
  return hn::BitCast(tag, hn::RotateRight<16>(hn::BitCast(pair_tag, load_halves(from, count))));
}

/// `Bf16::from` of two vectors that hold no denormal, which this instruction flushes too.
HWY_INLINE auto rounded_normals(Vector first, Vector second) {
  hn::Vec<decltype(half_tag)> halves;
  asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(halves.raw) : "v"(second.raw), "v"(first.raw));
  return halves;
}

/// Writes rows whose terms are adjacent as [row][pitch], in whole vectors. `all_rows` may be
/// prefetched. Returns the least exponent.
HWY_INLINE int pack_pair_rows(numerics::Matrix<const numerics::Bf16> a, int rows,
                              std::int64_t all_rows, int terms, float* to, int pitch) {
  LeastExponent least;
  for (int row = 0; row < rows; ++row, to += pitch) {
    const numerics::Bf16* const from = a.at(row, 0);
    const numerics::Bf16* const later = a.at(std::min<std::int64_t>(row + lanes, all_rows - 1), 0);
    for (int term = 0; term < terms; term += 2 * lanes) {
      __builtin_prefetch(later + term, 0, 2);
      const Vector pairs = load_pairs(from + term, terms - term);
      least.include(pairs);
      hn::Store(pairs, tag, to + (term / 2));
    }
  }
  return least.value();
}

/// As `pack_columns`, for up to a chain of terms. One of b's strides must be 1. Returns the least
/// exponent.
template <class Start>
HWY_INLINE int pack_pair_columns(numerics::Matrix<const numerics::Bf16> b, std::int64_t columns,
                                 int terms, std::int64_t pair_pitch, const Start& start) {
  if (b.row_stride != 1) {
    constexpr int pitch = numerics::chain_terms / 2;
    alignas(64) float rows[lanes * pitch];
    int least = 256;
    for (std::int64_t left = 0; left < columns; left += lanes) {
      const auto count = static_cast<int>(std::min<std::int64_t>(lanes, columns - left));
      least = std::min(least,
                       pack_pair_rows(b.from(left, 0), count, columns - left, terms, rows, pitch));
      pack_columns(numerics::Matrix<const float>{rows, pitch, 1}, count, pairs_in(terms),
                   pair_pitch, [to = start(left)](std::int64_t column) { return to + column; });
    }
    return least;
  }
  constexpr int ahead = 8;
  LeastExponent least;
  for (int term = 0; term < terms; term += 2) {
    const numerics::Bf16* const later = b.at(0, term + ahead + 1 < terms ? term + ahead : 0);
    for (std::int64_t column = 0; column < columns; column += lanes) {
      if (column % (2 * lanes) == 0) {
        __builtin_prefetch(later + column, 0, 2);
        __builtin_prefetch(later + column + b.column_stride, 0, 2);
      }
      Vector pairs = load_first(b.at(column, term), columns - column);
      if (term + 1 < terms) {
        const auto next =
            hn::BitCast(pair_tag, load_first(b.at(column, term + 1), columns - column));
        pairs = hn::Or(pairs, hn::BitCast(tag, hn::ShiftRight<16>(next)));
      }
      least.include(pairs);
      hn::Store(pairs, tag, start(column) + (term / 2 * pair_pitch));
    }
  }
  return least.value();
}

#endif

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
