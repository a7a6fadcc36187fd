#pragma once

#include <bit>
#include <utility>

#include "core/workspace.hpp"
#include "cpu/column_trees.hpp"
#include "cpu/parallel.hpp"
#include "cpu/stretch.hpp"
#include "cpu/target.hpp"
#include "numerics/lines.hpp"

namespace dlops::cpu {

/// The map of the positions `outer * inner_size + inner`.
inline numerics::WideAxisMap nested(const numerics::WideAxisMap& outer, std::int64_t outer_size,
                                    numerics::WideAxisMap map, std::int64_t inner_size) {
  if (inner_size <= 1) return outer;
  if (outer_size <= 1) return map;
  std::int64_t size = inner_size;  // of the outermost axis so far
  for (int axis = 0; axis < map.inner_axes; ++axis) size /= map.sizes[axis];
  for (int axis = 0; axis <= outer.inner_axes; ++axis) {
    const bool is_last = axis == outer.inner_axes;
    const std::int64_t stride = is_last ? outer.outer_stride : outer.strides[axis];
    if (stride != size * map.outer_stride) {
      map.sizes[map.inner_axes] = std::exchange(size, 1);
      map.strides[map.inner_axes++] = std::exchange(map.outer_stride, stride);
    }
    if (!is_last) size *= outer.sizes[axis];
  }
  return map;
}

/// The positions [begin, end) of up to `strip_columns` lines.
struct LineTile {
  std::int64_t first_line;
  int lines;
  std::int64_t begin, end;
  /// Whether a vector's lanes are different lines, rather than neighbours in one.
  bool across;
  std::int64_t all_lines, length;  ///< of the problem

  /// The view in the order of the lanes, in which a run may take several short lines, or several
  /// positions of a few.
  template <class T>
  [[nodiscard]] numerics::Flat<T> flat(const numerics::Lines<T>& view) const {
    return {view.data,
            across ? nested(view.steps, length, view.starts, all_lines)
                   : nested(view.starts, all_lines, view.steps, length),
            view.accumulate};
  }

  /// An element's place in that order.
  [[nodiscard]] std::int64_t index(int line, std::int64_t position) const {
    return across ? (position * all_lines) + first_line + line
                  : ((first_line + line) * length) + position;
  }
};

/// A float for each line of a tile, and room for the rest of a vector.
using PerLine = float[strip_columns + line_floats];

/// How many whole lines of this length go into a run, or 1.
inline int lines_in_run(std::int64_t length) {
  return static_cast<int>(std::max<std::int64_t>(
      1, run_floats / std::max<std::int64_t>(length, run_floats / strip_columns)));
}

/// Cuts lines into tasks. If there are too few of them for the threads, it also cuts each into
/// pieces, which are a power of two long and so are subtrees of its sums.
class LineTiling {
 public:
  LineTiling(const numerics::LineShape& shape, int threads)
      : shape_(shape),
        threads_(shape.count * std::max<std::int64_t>(shape.length, 1) > task_elements ? threads
                                                                                       : 1),
        across_(shape.adjacent >= std::clamp<std::int64_t>(shape.count, 2, vector_lines) ||
                shape.length == 1),
        span_(static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(shape.length))) {
    // Lanes that go across may read a cache line once for each position, so it must stay cached.
    const std::int64_t wanted = grain_for(across_ ? 4 * shape.length : shape.length);
    width_ = std::clamp<std::int64_t>(std::max(wanted, shape.adjacent), 1, strip_columns);
    strips_ = numerics::ceil_div(shape.count, width_);
    while (threads_ > 1 && span_ * width_ >= 2 * task_elements && strips_ * pieces() < 4 * threads_)
      span_ /= 2;
  }

  [[nodiscard]] std::int64_t pieces() const {
    return std::max<std::int64_t>(1, numerics::ceil_div(shape_.length, span_));
  }
  [[nodiscard]] std::int64_t piece_of(const LineTile& tile) const { return tile.begin / span_; }
  [[nodiscard]] std::int64_t lines() const { return shape_.count; }

  /// Calls each `step(tile, state)` on every tile. Whole lines go through all steps while they are
  /// in the cache, with one `State`. Pieces wait for each other after a step, and lose theirs.
  template <class State, class... Steps>
  void run(const Steps&... steps) const {
    if constexpr (sizeof...(steps) > 1) {
      if (pieces() > 1) return (run<State>(steps), ...);
    }
    const std::int64_t count = pieces();
    // The last piece may be short, so where there are few, each thread takes some of each.
    const bool by_strips = count < 4 * std::int64_t{threads_};
    parallel_for(threads_, strips_ * count, [&](std::int64_t task, int) {
      const std::int64_t first_line = (by_strips ? task / count : task % strips_) * width_;
      const std::int64_t begin = (by_strips ? task % count : task / strips_) * span_;
      const LineTile tile{
          first_line,   static_cast<int>(std::min(width_, shape_.count - first_line)),
          begin,        std::min(shape_.length, begin + span_),
          across_,      shape_.count,
          shape_.length};
      State state;
      (steps(tile, state), ...);
    });
  }

 private:
  static constexpr int vector_lines = 16;

  numerics::LineShape shape_;
  int threads_;
  bool across_;
  std::int64_t span_;
  std::int64_t width_;
  std::int64_t strips_;
};

/// Carries a value for each line from one step of a tiling to the later ones.
class LineTotals {
 public:
  /// Gives `totals` one value for each of a tile's lines.
  using Join = void (*)(const numerics::InputLines& lines, const LineTile& tile, float* totals);

  LineTotals(const LineTiling& tiling, Join join_pieces, core::Workspace& workspace)
      : tiling_(tiling),
        join_(join_pieces),
        partials_(tiling.pieces() > 1 ? workspace.take<float>(tiling.pieces() * tiling.lines())
                                      : nullptr) {}

  /// Where a tile leaves its own values.
  [[nodiscard]] float* place(const LineTile& tile, PerLine& state) const {
    if (partials_ == nullptr) return state;
    return partials_ + (tiling_.piece_of(tile) * tiling_.lines()) + tile.first_line;
  }

  /// Makes `state` hold the values of the tile's whole lines.
  void join(const LineTile& tile, PerLine& state) const {
    if (partials_ == nullptr) return;
    join_(
        {partials_, numerics::evenly(1), numerics::evenly(tiling_.lines())},
        {tile.first_line, tile.lines, 0, tiling_.pieces(), true, tiling_.lines(), tiling_.pieces()},
        state);
  }

 private:
  const LineTiling& tiling_;
  Join join_;
  float* partials_;
};

}  // namespace dlops::cpu
