#pragma once

#include "cuda/device.cuh"
#include "cuda/product/tensor/tile_work.hpp"

namespace dlops::cuda::tensor {

/// A place in a batch.
struct Item {
  int inner, outer;
};

/// A warp has 16 rows. Of each eight columns, a lane has two neighbours in row `lane / 4`, and then
/// the same two eight rows down.
template <int Columns>
using Sums = float[Columns / 2];

/// Tiles are taken down bands of this many rows, so that those in progress share operands.
inline constexpr unsigned band_rows = 2048;

template <int Rows, int Columns>
struct Unit {
  Item item;
  int top, left;
  int group, first_step, end_step;

  __device__ __forceinline__ Unit(const TileWork& work, unsigned index) {
    group = static_cast<int>(index / work.tiles);
    first_step = group * group_steps;
    end_step = work.group_stride == 0 ? work.steps : min(work.steps, first_step + group_steps);
    const unsigned item_tiles = work.row_tiles * work.column_tiles;
    const unsigned in_batch = index % work.tiles / item_tiles;
    item = {static_cast<int>(in_batch % work.inner_batch),
            static_cast<int>(in_batch / work.inner_batch)};
    constexpr unsigned band = band_rows / Rows;
    const unsigned tile = index % item_tiles;
    const unsigned band_top = tile / work.column_tiles / band * band;
    const unsigned in_band = tile - (band_top * work.column_tiles);
    const unsigned height = min(band, work.row_tiles - band_top);
    top = static_cast<int>((band_top + (in_band % height)) * Rows);
    left = static_cast<int>(in_band / height * Columns);
  }
};

}  // namespace dlops::cuda::tensor
