#pragma once

#include <cstdint>

#include "numerics/product.hpp"

namespace dlops::cuda {

/// How an operand's tiles reach shared memory.
enum class Fetch : std::uint8_t {
  row_quads,   ///< rows are adjacent, and aligned in fours
  rows,        ///< rows are adjacent
  term_quads,  ///< terms are adjacent, and aligned in fours
  terms,       ///< terms are adjacent
  any,         ///< any strides, or fewer rows than a tile
};

struct Fetches {
  Fetch a, b;

  bool operator==(const Fetches&) const = default;
};

/// One launch of a tile kernel. Its terms are cut into parts: a chain or a group each. A unit is
/// one part of one tile, and its sum goes through `product.out`, moved on by `part_stride` for
/// each part. The units' chains, laid end to end, are the launch's positions.
struct TileLaunch {
  numerics::Product product;
  /// Optional: the sum of the groups before this launch's.
  numerics::Matrix<const float> carry;
  std::int64_t part_stride;

  unsigned row_tiles;
  unsigned column_tiles;
  unsigned tiles;  ///< of the whole batch
  unsigned chains;
  unsigned part_chains;

  /// This many blocks take a unit each. The rest share the remaining positions evenly, so that all
  /// end together; one that stops within a unit hands its sums to the next.
  unsigned whole_units;
  unsigned first_shared_position = 0;
  float* handover = nullptr;  ///< a tile of floats for each sharing block
  unsigned* handover_flags = nullptr;

  const int* only_if;  ///< as in Plan
  bool stores_quads;
};

/// A tile's code for one pair of fetches. With those fixed, its loop has no branch.
struct TileKernel {
  int rows;
  int columns;
  int depth;
  int threads;
  int shared_bytes;
  Fetches fetches;
  const void* function;
};

}  // namespace dlops::cuda
