// Walks and sums a tile of lines, compiled once for each target.

#if defined(DLOPS_CPU_RUNS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_RUNS_INL
#undef DLOPS_CPU_RUNS_INL
#else
#define DLOPS_CPU_RUNS_INL
#endif

#include "cpu/lines/columns-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

/// What one vector loop takes of a tile: a part of one long line, or else several short lines, or
/// some positions of all its lines.
struct LineRun {
  int line, lines;  ///< within the tile
  std::int64_t position;
  int positions;
  std::int64_t first;  ///< in the tile's flat order

  [[nodiscard]] HWY_INLINE int count() const { return lines * positions; }

  template <class T>
  [[nodiscard]] HWY_INLINE Stretch<T> in(const numerics::Flat<T>& view) const {
    return stretch_of(view, first, count());
  }
};

/// Without masks, part of a vector is slow to load.
inline constexpr int narrowest_load = HWY_MEM_OPS_MIGHT_FAULT ? lanes : 2;

/// `floats_of`, which also packs whole rows with gaps between them a vector at a time.
HWY_NOINLINE inline const float* floats_of_run(const LineRun& run, const numerics::FlatInput& view,
                                               PerElement& buffer) {
  const numerics::WideAxisMap& map = view.map;
  const std::int64_t width = map.sizes[0];
  if (map.inner_axes != 1 || map.strides[0] != 1 || width < narrowest_load ||
      width >= run.count() || run.first % width != 0 || run.count() % width != 0) {
    return floats_of(run.in(view), buffer);
  }
  const std::int64_t last = std::max<std::int64_t>(0, width - lanes);  // it may overlap
  const std::int64_t pitch = map.outer_stride;
  const Source corner = view.data + (run.first / width * pitch);
  const std::int64_t rows = run.count() / width;
  numerics::with_float_type(corner.dtype, [&]<class T>(T) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const T* const from = corner.as<T>() + (row * pitch);
      float* const to = buffer + (row * width);
      for (int column = 0; column < last; column += lanes)
        hn::StoreU(load_floats(tag, from + column), tag, to + column);
      hn::StoreU(load_first(from + last, width), tag, to + last);
    }
  });
  return buffer;
}

/// Long lines take turns, since they may share cache lines.
template <class Body>
HWY_INLINE void for_each_run(const LineTile& tile, const Body& body) {
  const int lines = tile.across ? tile.lines : lines_in_run(tile.length);
  // A power of two of positions is a subtree. Lines that share a run along are never in pieces.
  const std::int64_t step = !tile.across              ? run_floats
                            : lines == tile.all_lines ? std::bit_floor<unsigned>(run_floats / lines)
                                                      : 1;
  for (std::int64_t position = tile.begin; position < tile.end; position += step) {
    const auto positions = static_cast<int>(std::min(step, tile.end - position));
    for (int line = 0; line < tile.lines; line += lines) {
      body(LineRun{line, std::min(lines, tile.lines - line), position, positions,
                   tile.index(line, position)});
    }
  }
}

/// Gives each element of a tile's runs, taken in order, the value of its line. The flag says
/// whether the run has only one line.
class Spread {
 public:
  struct Same {
    float value;
    HWY_INLINE float operator[](std::int64_t /*element*/) const { return value; }
  };

  Spread(const LineTile& tile, const PerLine& of_lines) : tile_(tile), of_lines_(of_lines) {}

  [[nodiscard]] HWY_INLINE Same over(const LineRun& run, std::true_type /*flag*/) const {
    return {of_lines_[run.line]};
  }

  HWY_NOINLINE const float* over(const LineRun& run, std::false_type /*flag*/) {
    if (!tile_.across) {
      spread_rows(of_lines_ + run.line, run.lines, run.positions, values_);
    } else if (run.position == tile_.begin) {
      for (int first = 0; first < run.count(); first += run.lines) {
        for (int line = 0; line < run.lines; line += lanes)
          hn::StoreU(hn::LoadU(tag, of_lines_ + line), tag, values_ + first + line);
      }
    }
    return values_;
  }

 private:
  alignas(64) PerElement values_;
  const LineTile& tile_;
  const float* of_lines_;
};

using LineTrees = ColumnTrees<std::bit_width<std::uint64_t>(max_elements)>;

/// The trees of the tile's part of each line. `terms_of_run(run, values, buffer)` returns a run's.
template <class Terms>
void sum_terms(const numerics::InputLines& lines, const LineTile& tile, float* sums,
               const Terms& terms_of_run) {
  static_assert(std::has_single_bit<unsigned>(run_floats), "a run must be a subtree");
  const numerics::FlatInput flat = tile.flat(lines);
  LineTrees trees(tile.lines);
  alignas(64) PerElement buffer;
  alignas(64) PerLine of_runs;
  for_each_run(tile, [&](const LineRun& run) {
    const float* const terms = terms_of_run(run, floats_of_run(run, flat, buffer), buffer);
    const bool is_folded = tile.across && run.positions == 1;
    if (!tile.across) {
      fold_rows<Fold::sum>(terms, run.lines, run.positions, of_runs + run.line);
    } else if (!is_folded) {
      fold_columns(terms, run.lines, run.positions, run.lines, of_runs);
    }
    if (run.line + run.lines == tile.lines) trees.push(is_folded ? terms : of_runs);
  });
  trees.total(sums);
}

/// Lines that lie side by side are added where they lie, many positions at a time.
inline void sum_in_place(const numerics::InputLines& lines, const LineTile& tile, float* sums) {
  const std::int64_t step =
      std::bit_ceil<unsigned>(std::max(column_fan_in, run_floats / tile.lines));
  const std::int64_t pitch = lines.steps.outer_stride;
  const Source corner = lines.line(tile.first_line);
  LineTrees trees(tile.lines);
  alignas(64) PerLine of_block;
  for (std::int64_t position = tile.begin; position < tile.end; position += step) {
    numerics::with_float_type(corner.dtype, [&]<class T>(T) {
      fold_columns(corner.as<T>() + (position * pitch), pitch,
                   static_cast<int>(std::min(step, tile.end - position)), tile.lines, of_block);
    });
    trees.push(of_block);
  }
  trees.total(sums);
}

inline void sum_lines(const numerics::InputLines& lines, const LineTile& tile, float* sums) {
  if (tile.across && tile.end - tile.begin == 1) {
    const numerics::FlatInput flat = tile.flat(lines);
    const float* const terms =
        floats_of(stretch_of(flat, tile.index(0, tile.begin), tile.lines), sums);
    return put_all({sums}, 0, tile.lines, [=](std::int64_t line) { return terms[line] + 0.0F; });
  }
  if (tile.across && tile.lines >= narrowest_load && lines.steps.inner_axes == 0 &&
      lines.starts.stride() == 1 && lines.starts.is_even(tile.first_line, tile.lines))
    return sum_in_place(lines, tile, sums);
  if (!tile.across && lines_in_run(tile.length) == 1 && lines.steps.inner_axes == 0 &&
      lines.steps.stride() == 1) {
    for (int line = 0; line < tile.lines; ++line)
      sums[line] = row_tree(lines.line(tile.first_line + line) + tile.begin, tile.end - tile.begin);
    return;
  }
  sum_terms(lines, tile, sums, [](const LineRun&, const float* values, float*) { return values; });
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
