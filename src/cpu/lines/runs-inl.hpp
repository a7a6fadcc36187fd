// Walks and sums a tile of lines, compiled once for each target.

#if defined(DLOPS_CPU_RUNS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_RUNS_INL
#undef DLOPS_CPU_RUNS_INL
#else
#define DLOPS_CPU_RUNS_INL
#endif

#include "cpu/lines/run_tree-inl.hpp"
#include "cpu/lines/tiling.hpp"
#include "cpu/stretch.hpp"
#include "cpu/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

/// What one vector loop takes of a tile: a position of all its lines, or a part of one line.
template <bool Across>
struct LineRun {
  static constexpr bool across = Across;

  std::int64_t first_line;  ///< the tile's
  int line;                 ///< within the tile
  std::int64_t position;
  int count;

  [[nodiscard]] HWY_INLINE std::int64_t line_of(std::int64_t i) const { return Across ? i : line; }
  [[nodiscard]] HWY_INLINE std::int64_t position_of(std::int64_t i) const {
    return Across ? position : position + i;
  }

  template <class T>
  [[nodiscard]] HWY_INLINE Stretch<T> in(const numerics::Lines<T>& lines) const {
    if constexpr (Across) {
      return {lines.data + lines.steps.offset(position), lines.starts, first_line, count,
              lines.accumulate};
    } else {
      return {lines.line(first_line + line), lines.steps, position, count, lines.accumulate};
    }
  }
};

/// The lines take turns, since they may share cache lines.
template <class Body>
HWY_INLINE void for_each_run(const LineTile& tile, const Body& body) {
  if (tile.across) {
    for (std::int64_t position = tile.begin; position < tile.end; ++position)
      body(LineRun<true>{tile.first_line, 0, position, tile.lines});
    return;
  }
  in_runs(tile.begin, tile.end, [&](std::int64_t first, int count) {
    for (int line = 0; line < tile.lines; ++line)
      body(LineRun<false>{tile.first_line, line, first, count});
  });
}

/// The `term` of a plain sum.
struct Unchanged {};

/// The tree of `term(value, line)` over the tile's part of each line.
template <class Term>
void sum_terms(const numerics::InputLines& lines, const LineTile& tile, float* sums,
               const Term& term) {
  static_assert(std::has_single_bit<unsigned>(run_floats), "a run must be a subtree");
  ColumnTrees<std::bit_width<std::uint64_t>(max_elements)> trees(tile.lines);
  alignas(64) float buffer[run_floats];
  alignas(64) PerLine of_runs;
  for_each_run(tile, [&](auto run) {
    const float* const values = floats_of(run.in(lines), buffer);
    const float* terms = values;
    if constexpr (!std::is_same_v<Term, Unchanged>) {
      put_all({buffer}, 0, run.count,
              [=](std::int64_t i) { return term(values[i], run.line_of(i)); });
      terms = buffer;
    }
    if constexpr (run.across) {
      trees.push(terms);
    } else {
      of_runs[run.line] = run_tree(terms, run.count);
      if (run.line == tile.lines - 1) trees.push(of_runs);
    }
  });
  trees.total(sums);
}

inline void sum_lines(const numerics::InputLines& lines, const LineTile& tile, float* sums) {
  sum_terms(lines, tile, sums, Unchanged{});
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
