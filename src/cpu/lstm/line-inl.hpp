// A fixed number of units, so that loops over them are whole vectors whatever the layer's size.

#if defined(DLOPS_CPU_LSTM_LINE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_LSTM_LINE_INL
#undef DLOPS_CPU_LSTM_LINE_INL
#else
#define DLOPS_CPU_LSTM_LINE_INL
#endif

#include "cpu/lstm/panel.hpp"
#include "cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

inline constexpr int line_units = panel_units;
using Line = float[line_units];

/// Up to a line of the units of a row that has `size`.
struct Units {
  Units(std::int64_t first_unit, std::int64_t size)
      : first(first_unit),
        count(static_cast<int>(std::min<std::int64_t>(line_units, size - first_unit))) {}

  /// The rest of the line, or all of it if the row is null, is zeros.
  HWY_INLINE void load(const float* row, float* line) const {
#pragma GCC unroll 4
    for (int i = 0; i < line_units; i += lanes) {
      hn::StoreU(
          row != nullptr && i < count ? load_first(row + first + i, count - i) : hn::Zero(tag), tag,
          line + i);
    }
  }

  HWY_INLINE void store(const float* line, float* row) const {
#pragma GCC unroll 4
    for (int i = 0; i < line_units; i += lanes) {
      if (i < count) store_first(hn::LoadU(tag, line + i), row + first + i, count - i);
    }
  }

  HWY_INLINE void prefetch(const float* row) const {
    __builtin_prefetch(row + first + count - 1, 0, 2);
    asm volatile("");  // GCC drops the call of a function that only prefetches
  }

  std::int64_t first;
  int count;
};

/// Calls `visit(units, their place in the panel)` for a panel of a row that has `size`.
template <class Visit>
HWY_INLINE void for_each_line(std::int64_t panel, std::int64_t size, const Visit& visit) {
  const std::int64_t left = panel * panel_columns;
  for (int column = 0; column < panel_columns && left + column < size; column += line_units)
    visit(Units(left + column, size), column);
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
