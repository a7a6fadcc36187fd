#pragma once

// What the host tells the wgmma kernels, and the shapes that both work with.

#include <cuda.h>

#include "cuda/product/tensor/tile_work.hpp"

namespace dlops::cuda::tensor {

/// A box of the copy engine is 128 bytes wide, as its swizzle is.
inline constexpr int box_width = 64;
inline constexpr int box_row_bytes = 2 * box_width;
inline constexpr int square_bytes = box_width * box_row_bytes;
static_assert(box_width == step_terms && box_width == strip_columns);
inline constexpr int most_stages = 12;

inline constexpr int warpgroup_threads = 128;
inline constexpr int warpgroup_rows = 64;

struct Tile {
  int rows;
  int columns;

  [[nodiscard]] constexpr int multipliers() const { return rows / warpgroup_rows; }
  [[nodiscard]] constexpr int threads() const { return (multipliers() + 1) * warpgroup_threads; }
  [[nodiscard]] constexpr int stage_bytes() const { return (rows + columns) * box_row_bytes; }
  [[nodiscard]] constexpr int outboxes_bytes() const { return rows / warp_rows * outbox_bytes; }
  [[nodiscard]] constexpr int shared_bytes(int stages) const {
    return (stages * stage_bytes()) + outboxes_bytes() + (2 * most_stages * 8);
  }
};

/// A batch of matrices as the copy engine sees it.
struct MappedMatrix {
  CUtensorMap map;
  int inner_step, outer_step;  ///< 0 along a batch axis that it is shared over, else its planes
  bool terms_adjacent;         ///< rather than rows
};

struct TileLaunch : TileWork {
  MappedMatrix a, b, c;
  int stages;
  int stage_bytes;  ///< that arrive; a tile's rows past the matrix may be left out
  float* kept;  ///< for each block, the sum of a tile's earlier groups, or of its part of a tile
  // For split operands.
  const int* is_unfit;
  unsigned whole_tiles, parts;  ///< each later tile has this many
  unsigned* arrivals;           ///< for each warp of each later tile, from 0
};

inline constexpr Tile split_tile{128, 128};
inline constexpr int split_warps = split_tile.rows / warp_rows;
/// For operands that are split into planes of bf16.
const void* split_kernel();

}  // namespace dlops::cuda::tensor
