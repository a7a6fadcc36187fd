#pragma once

// What the host tells the tensor-core kernel, and the shapes that both work with.

#include <cuda.h>
#include <span>

#include "numerics/product.hpp"

namespace dlops::cuda::hopper {

/// A box of the copy engine is 128 bytes wide, as its swizzle is.
inline constexpr int box_width = 64;
inline constexpr int box_row_bytes = 2 * box_width;
inline constexpr int square_bytes = box_width * box_row_bytes;
/// A stage holds this many terms of a tile's rows and columns.
inline constexpr int stage_terms = box_width;
inline constexpr int group_stages = numerics::group_terms / stage_terms;
inline constexpr int most_stages = 12;

inline constexpr int warpgroup_threads = 128;
inline constexpr int warpgroup_rows = 64;
inline constexpr int warp_rows = 16;
/// A warp's results leave through this much shared memory: a strip in f32, or two in 16 bits.
inline constexpr int outbox_bytes = warp_rows * box_width * 4;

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

struct TileKernel : Tile {
  const void* function;
};

/// From the largest tile down.
std::span<const TileKernel> tile_kernels();

/// A batch of matrices as the copy engine sees it.
struct MappedMatrix {
  CUtensorMap map;
  int inner_step, outer_step;  ///< 0 along a batch axis that it is shared over, and otherwise 1
  bool terms_adjacent;         ///< rather than rows
};

enum class Store : std::uint8_t {
  boxes,  ///< 16 bits, by the copy engine
  pairs,  ///< f32, straight from the registers
  any,
};

/// A unit of work is a tile, or with `group_stride` one group of its terms.
struct TileLaunch {
  MappedMatrix a, b, c;
  numerics::MixedEpilogue out;
  int m, n;
  int steps;  ///< of `stage_terms`
  int stages;
  int stage_bytes;  ///< that arrive; a tile's rows past the matrix may be left out
  unsigned row_tiles, column_tiles, inner_batch, tiles, units;
  std::int64_t group_stride;  ///< from one group's sums in `out.c` to the next; 0 if not split
  float* running;             ///< for each block, the sum of a tile's earlier groups
  Store store;
  bool is_f16;
};

}  // namespace dlops::cuda::hopper
