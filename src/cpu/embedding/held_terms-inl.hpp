// Chains of the row sum over packed rows, compiled once for each target.

#if defined(DLOPS_CPU_EMBEDDING_HELD_TERMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_EMBEDDING_HELD_TERMS_INL
#undef DLOPS_CPU_EMBEDDING_HELD_TERMS_INL
#else
#define DLOPS_CPU_EMBEDDING_HELD_TERMS_INL
#endif

#include "cpu/vector-inl.hpp"
#include "numerics/embedding.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

/// Up to a chain's worth of terms. Their sums stay in registers, a few vectors of columns at a
/// time.
struct HeldTerms {
  /// With `prefetches`, this many rows follow the terms', and each is asked for during an earlier
  /// sum.
  static constexpr int ahead = 16;

  const void* rows[numerics::row_fan_in + ahead];
  float factors[numerics::row_fan_in];
  DType dtype;
  int columns;
  bool prefetches;

  /// Writes the finished sums of terms [begin, end). With a divisor of 1 they can also be part of
  /// a longer sum, as they differ from the chain's only in a zero's sign.
  HWY_INLINE void sum(std::int64_t begin, std::int64_t end, float divisor, float* to) const {
    numerics::with_float_type(dtype, [&]<class T>(T) { sum_as<T>(begin, end, divisor, to); });
  }

 private:
  template <class Stored>
  HWY_NOINLINE void sum_as(std::int64_t begin, std::int64_t end, float divisor, float* to) const {
    const int width = columns;
    if (width < lanes) {
      Vector held = hn::Zero(tag);
      for (; begin < end; ++begin) {
        if (prefetches) {
          __builtin_prefetch(rows[begin + ahead]);
          __builtin_prefetch(static_cast<const Stored*>(rows[begin + ahead]) + width - 1);
        }
        held = fused(hn::Set(tag, factors[begin]),
                     load_first(static_cast<const Stored*>(rows[begin]), width), held);
      }
      return store_first(finished(held, divisor), to, width);
    }
    int first = 0;
    for (; width - first > 6 * lanes || (width - first > 2 * lanes && width - first <= 4 * lanes);
         first += 4 * lanes)
      sum_vectors<Stored, 4>(begin, end, first, divisor, to);
    if (width - first > 2 * lanes) {
      sum_vectors<Stored, 6>(begin, end, first, divisor, to);
    } else if (width - first > lanes) {
      sum_vectors<Stored, 2>(begin, end, first, divisor, to);
    } else if (width > first) {
      sum_vectors<Stored, 1>(begin, end, first, divisor, to);
    }
  }

  template <class Stored, int Vectors>
  HWY_INLINE void sum_vectors(std::int64_t begin, std::int64_t end, int first, float divisor,
                              float* to) const {
    // bf16 is widened sooner as the even and the odd columns of two vectors.
    constexpr int step =
        std::is_same_v<Stored, numerics::Bf16> && Vectors >= 4 && lanes > 1 ? 2 : 1;
    std::int64_t starts[Vectors];  // those that would pass the end take the last columns again
    Vector held[Vectors];
    for (int i = 0; i < Vectors; ++i) {
      starts[i] = std::min(first + (i * lanes), columns - (step * lanes));
      held[i] = hn::Zero(tag);
    }
    for (; begin < end; ++begin) {
      if (prefetches) {
        const auto* const later = static_cast<const Stored*>(rows[begin + ahead]);
        for (int i = 0; i < Vectors; i += step) __builtin_prefetch(later + starts[i]);
        __builtin_prefetch(later + starts[Vectors - step] + (step * lanes) - 1);
      }
      const Vector factor = hn::Set(tag, factors[begin]);
      const auto* const row = static_cast<const Stored*>(rows[begin]);
      for (int i = 0; i < Vectors; i += step) {
        if constexpr (step == 1) {
          held[i] = fused(factor, load_floats(tag, row + starts[i]), held[i]);
        } else {
          const hn::RebindToUnsigned<Tag> words;
          const auto pairs = hn::BitCast(
              words, hn::LoadU(hn::Repartition<std::uint16_t, Tag>{}, &row[starts[i]].bits));
          const auto odd = hn::And(pairs, hn::Set(words, 0xffff0000));
          held[i] = fused(factor, hn::BitCast(tag, hn::ShiftLeft<16>(pairs)), held[i]);
          held[i + 1] = fused(factor, hn::BitCast(tag, odd), held[i + 1]);
        }
      }
    }
    for (Vector& sums : held) sums = finished(sums, divisor);
    for (int i = 0; i < Vectors; i += step) {
      if constexpr (step == 1) {
        hn::StoreU(held[i], tag, to + starts[i]);
      } else {
        hn::StoreInterleaved2(held[i], held[i + 1], tag, to + starts[i]);
      }
    }
  }

  /// `numerics::finish_row_sum`
  static HWY_INLINE Vector finished(Vector sums, float divisor) {
    sums = hn::Add(sums, hn::Zero(tag));
    return divisor == 1.0F ? sums : hn::Div(sums, hn::Set(tag, divisor));
  }
};

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
