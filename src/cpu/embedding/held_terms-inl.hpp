// Chains of the row sum over packed rows, compiled once for each target.

#if defined(DLOPS_CPU_EMBEDDING_HELD_TERMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_EMBEDDING_HELD_TERMS_INL
#undef DLOPS_CPU_EMBEDDING_HELD_TERMS_INL
#else
#define DLOPS_CPU_EMBEDDING_HELD_TERMS_INL
#endif

#include "cpu/embedding/reduce_runs-inl.hpp"
#include "cpu/vector-inl.hpp"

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

  /// Writes the finished sums of run `i` to `row(i)`, in any dtype. If the rows `are_joined`, each
  /// follows the one before.
  template <class Row>
  HWY_INLINE void sum(const ShortRuns& runs, const float* divisors, const Row& row,
                      std::int64_t stride, bool are_joined) const {
    const bool in_place = row(0).is_f32() && stride == 1;
    alignas(64) float wide[2 * pass_columns];
    const int width = columns;
    const int most = in_place ? runs.count : static_cast<int>(std::size(wide)) / width;
    for (int first = 0; first < runs.count; first += most) {
      const int count = std::min(most, runs.count - first);
      float* to[numerics::row_fan_in];
      for (int i = 0; i < count; ++i) to[i] = in_place ? row(i).as() : wide + (i * width);
      sum({count, runs.bounds[0], runs.bounds + first,
           divisors == nullptr ? nullptr : divisors + first, to});
      if (in_place) return;
      const Convert convert_row = converter();
      const int together = are_joined ? count : 1;
      for (int i = 0; i < count; i += together)
        convert_row(to[i], 1, row(first + i), stride, together * width);
    }
  }

  /// These can also be part of a longer sum, as they differ from the chain's only in a zero's sign.
  HWY_INLINE void sum_first(std::int64_t count, float* const to) const {
    const std::int64_t bounds[] = {0, count};
    sum({1, 0, bounds, nullptr, &to});
  }

 private:
  /// Consecutive runs of the terms. Run `i` starts at `bounds[i] - origin`.
  struct Runs {
    int count;
    std::int64_t origin;
    const std::int64_t* bounds;
    const float* divisors;  ///< null for ones
    float* const* to;
  };

  HWY_NOINLINE void sum(const Runs& runs) const {
    numerics::with_float_type(dtype, [&]<class T>(T) { sum_as<T>(runs); });
  }

  /// Narrow rows take two short vectors that may overlap, which is quicker than masking a long one.
  template <class Stored, int Lanes = 1>
  HWY_INLINE void sum_as(const Runs& runs) const {
    if (columns == Lanes) return sum_vectors<Stored, Lanes, 1>(runs, 0);
    if constexpr (Lanes == lanes) {
      sum_wide<Stored>(runs);
    } else if (Lanes > 1 && columns < 2 * Lanes) {
      sum_vectors<Stored, Lanes, 2>(runs, 0);
    } else {
      sum_as<Stored, 2 * Lanes>(runs);
    }
  }

  /// A few vectors would each wait for their last step, so ten are taken as six and four.
  template <class Stored>
  HWY_INLINE void sum_wide(const Runs& runs) const {
    for (int first = 0; first < columns;) {
      const int left = (columns - first + lanes - 1) / lanes;
      const int vectors = left > 12 ? 8 : (left > 8 ? 6 : left + (left % 2));
      const auto sum_part = vectors == 8   ? &HeldTerms::sum_vectors<Stored, lanes, 8>
                            : vectors == 6 ? &HeldTerms::sum_vectors<Stored, lanes, 6>
                            : vectors == 4 ? &HeldTerms::sum_vectors<Stored, lanes, 4>
                                           : &HeldTerms::sum_vectors<Stored, lanes, 2>;
      (this->*sum_part)(runs, first);
      first += vectors * lanes;
    }
  }

  template <class Stored, int Lanes, int Vectors>
  HWY_NOINLINE void sum_vectors(const Runs runs, int first) const {
    const hn::CappedTag<float, Lanes> floats;
    // bf16 is widened sooner as the even and the odd columns of two vectors.
    constexpr int step =
        std::is_same_v<Stored, numerics::Bf16> && Vectors >= 4 && Lanes > 1 ? 2 : 1;
    const int width = columns;
    const bool looks_ahead = prefetches;
    std::int64_t starts[Vectors];  // those that would pass the end take the last columns again
    for (int i = 0; i < Vectors; ++i)
      starts[i] = std::min(first + (i * Lanes), width - (step * Lanes));
    std::int64_t term = runs.bounds[0] - runs.origin;
    for (int run = 0; run < runs.count; ++run) {
      hn::Vec<decltype(floats)> held[Vectors];
      for (auto& sums : held) sums = hn::Zero(floats);
      for (const std::int64_t end = runs.bounds[run + 1] - runs.origin; term < end; ++term) {
        if (looks_ahead) {
          const auto* const later = static_cast<const Stored*>(rows[term + ahead]);
          constexpr int in_line = line_floats * sizeof(float) / sizeof(Stored) / Lanes;
          for (int i = 0; i < Vectors; i += in_line) __builtin_prefetch(later + starts[i]);
          if (Vectors > 1) __builtin_prefetch(later + starts[Vectors - step] + (step * Lanes) - 1);
        }
        const auto factor = hn::Set(floats, factors[term]);
        const auto* const row = static_cast<const Stored*>(rows[term]);
        for (int i = 0; i < Vectors; i += step) {
          if constexpr (step == 1) {
            held[i] = fused(factor, load_floats(floats, row + starts[i]), held[i]);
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
      // `numerics::finish_row_sum`
      for (auto& sums : held) sums = hn::Add(sums, hn::Zero(floats));
      if (runs.divisors != nullptr) {
        for (auto& sums : held) sums = hn::Div(sums, hn::Set(floats, runs.divisors[run]));
      }
      float* const to = runs.to[run];
      for (int i = 0; i < Vectors; i += step) {
        if constexpr (step == 1) {
          hn::StoreU(held[i], floats, to + starts[i]);
        } else {
          hn::StoreInterleaved2(held[i], held[i + 1], tag, to + starts[i]);
        }
      }
    }
  }
};

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
