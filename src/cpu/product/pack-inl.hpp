// Lays a product's operand out for tiles, compiled once for each target.

#if defined(DLOPS_CPU_PRODUCT_PACK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_PRODUCT_PACK_INL
#undef DLOPS_CPU_PRODUCT_PACK_INL
#else
#define DLOPS_CPU_PRODUCT_PACK_INL
#endif

#include <cstring>

#include "cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

inline constexpr int tile_rows = 6;
inline constexpr int tile_vectors = HWY_ARCH_X86 && lanes < 16 ? 2 : 4;  // what the registers hold
inline constexpr int tile_columns = tile_vectors * lanes;

#if HWY_TARGET != HWY_SCALAR
inline constexpr hn::RebindToUnsigned<Tag> pair_tag;
inline constexpr hn::Repartition<std::uint16_t, Tag> half_tag;

/// Reads `count` values, up to two vectors' worth, and no more.
HWY_INLINE auto load_halves(const numerics::Bf16* from, std::int64_t count) {
  if (count >= 2 * lanes) return hn::LoadU(half_tag, &from->bits);
#if HWY_MEM_OPS_MIGHT_FAULT
  std::uint16_t values[2 * lanes] = {};
  for (int i = 0; i < count; ++i) values[i] = from[i].bits;
  return hn::LoadU(half_tag, values);
#else
  return hn::MaskedLoad(hn::FirstN(half_tag, count), half_tag, &from->bits);
#endif
}

HWY_INLINE void store_halves(hn::Vec<decltype(half_tag)> halves, numerics::Bf16* to,
                             std::int64_t count) {
  if (count >= 2 * lanes) return hn::StoreU(halves, half_tag, &to->bits);
#if HWY_MEM_OPS_MIGHT_FAULT
  std::uint16_t all[2 * lanes];
  hn::StoreU(halves, half_tag, all);
  std::memcpy(to, all, count * sizeof *to);
#else
  hn::BlendedStore(halves, hn::FirstN(half_tag, count), half_tag, &to->bits);
#endif
}
#endif

/// Writes b(column, term) to `start(column)[term * term_pitch]`, a vector of columns at a time,
/// with zeros up to the end of the last vector.
template <class T, class Start>
HWY_INLINE void pack_columns(numerics::Matrix<const T> b, std::int64_t columns, int terms,
                             std::int64_t term_pitch, const Start& start) {
  if (b.row_stride == 1) {
    constexpr int ahead = 4;
    for (int term = 0; term < terms; ++term) {
      for (std::int64_t column = 0; column < columns; column += lanes) {
        if (term + ahead < terms) __builtin_prefetch(&b(column, term + ahead), 0, 2);
        hn::Store(load_first(&b(column, term), columns - column), tag,
                  start(column) + (term * term_pitch));
      }
    }
  } else if (b.column_stride == 1) {
    for (std::int64_t column = 0; column < columns; column += lanes) {
      for (int term = 0; term < terms; term += lanes) {
        if (column + (2 * lanes) <= columns) {
          for (int row = 0; row < lanes; ++row)
            __builtin_prefetch(&b(column + lanes + row, term), 0, 2);
        }
        Vector square[lanes];
        load_transposed(&b(column, term), b.row_stride, columns - column, terms - term, square);
        float* const to = start(column) + (term * term_pitch);
#pragma GCC unroll 16
        for (int k = 0; k < lanes; ++k) {
          if (term + k < terms) hn::Store(square[k], tag, to + (k * term_pitch));
        }
      }
    }
  } else {
    for (std::int64_t column = 0; column < numerics::round_up(columns, lanes); ++column) {
      for (int term = 0; term < terms; ++term)
        start(column)[term * term_pitch] = column < columns ? b(column, term) : 0.0F;
    }
  }
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
