#pragma once

// Shapes for the ops that work along lines.

#include <array>

#include "conformance/case.hpp"

namespace dlops::test {

/// Packed, and with lines along the middle axis, these reach every way in which a GPU's threads
/// share lines. Each leaves threads past the last line and past a line's end.
inline constexpr std::array shapes_for_each_tile{
    Dims{32801, 2, 1},  // a thread for several lines
    Dims{70, 3, 1},     // a thread for each line
    Dims{37, 20, 1},    // some lanes
    Dims{9, 700, 1},    // a warp, in three rounds
    Dims{3, 2500, 1},   // a block
    Dims{2, 17000, 1},  // several blocks
    Dims{3, 5, 70},     // a band one thread high
    Dims{3, 100, 3},    // a band folded by shuffles too
    Dims{1, 600, 9},    // a band folded twice in shared memory
    Dims{1, 1100, 18},  // several bands
    Dims{2, 150, 230},  // several bands in wide strips
};

/// Packed, these reach every way in which a GPU's threads share rows.
inline constexpr std::array shapes_for_each_row_plan{
    Dims{1001, 3},   // a thread for each
    Dims{90, 7},     // fewer lanes than each has elements
    Dims{37, 20},    // some lanes, with four each
    Dims{3, 200},    // several warps
    Dims{2, 4501},   // with eight each
    Dims{2, 4500},   // with four quads each
    Dims{2, 8193},   // with sixteen each
    Dims{1, 17001},  // in several runs, or in pieces
    Dims{1, 17000},  // and those in quads
};

/// Too many rows for a GPU to count the problem as small, so that a lane has eight or sixteen
/// elements.
inline std::vector<Dims> shapes_of_many_rows(const Stream& stream) {
  if (stream.device() == Device::cpu()) return {};
  return {{27001, 41}, {5501, 201}, {2801, 401}, {1001, 1101}, {140, 16501},
          {31001, 36}, {5901, 184}, {1901, 568}, {140, 16500}};
}

/// A shape from which `shape` can be broadcast.
inline Dims random_reduction(Rng& rng, const Dims& shape) {
  Dims reduced;
  for (const std::int64_t size : shape) {
    const std::int64_t kept = rng.one_in(2) ? size : 1;
    if (kept != 1 || reduced.size() > 0 || rng.one_in(2)) reduced.push_back(kept);
  }
  return reduced;
}

}  // namespace dlops::test
