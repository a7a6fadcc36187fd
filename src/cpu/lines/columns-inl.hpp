// The tree sums of a block's columns, folded in registers. Compiled once for each target.

#if defined(DLOPS_CPU_COLUMNS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_COLUMNS_INL
#undef DLOPS_CPU_COLUMNS_INL
#else
#define DLOPS_CPU_COLUMNS_INL
#endif

#include "cpu/lines/rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

inline constexpr int column_fan_in = 8;

/// The trees of `Rows` rows, of which those from `rows` on are +0.
template <int Rows, class T>
HWY_INLINE Vector column_subtrees(const T* from, std::int64_t pitch, int rows, int columns) {
  if constexpr (Rows > 1) {
    constexpr int half = Rows / 2;
    const Vector upper = column_subtrees<half>(from, pitch, rows, columns);
    if (rows <= half) return upper;
    return hn::Add(upper,
                   column_subtrees<half>(from + (half * pitch), pitch, rows - half, columns));
  } else {
    return load_first(from, columns);
  }
}

/// Of 1 to `run_floats` rows.
template <class T>
HWY_NOINLINE void fold_columns(const T* from, std::int64_t pitch, int rows, int columns,
                               PerLine& sums) {
  for (int next = 0; next < columns; next += lanes) {
    const int left = std::max(0, std::min(next, columns - lanes));  // the last may overlap
    Vector held[std::bit_width<unsigned>(run_floats / column_fan_in)];
    unsigned groups = 0;
    for (int top = 0; top < rows; top += column_fan_in) {
      Vector sum =
          column_subtrees<column_fan_in>(from + (top * pitch) + left, pitch, rows - top, columns);
      int level = 0;
      for (unsigned carry = groups++; carry % 2 != 0; carry /= 2) sum = hn::Add(held[level++], sum);
      held[level] = sum;
    }
    Vector total = hn::Zero(tag);
    for (; groups != 0; groups &= groups - 1)
      total = hn::Add(held[std::countr_zero(groups)], total);
    hn::StoreU(total, tag, sums + left);
  }
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
