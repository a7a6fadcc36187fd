#pragma once

#include <algorithm>

#include "cuda/embedding/access.cuh"
#include "cuda/embedding/embedding.hpp"

namespace dlops::cuda {

/// Words that must be 0 before a later kernel counts in them.
struct Tallies {
  unsigned* words = nullptr;
  std::int64_t count = 0;

  /// The whole of each of the `blocks` calls it.
  __device__ __forceinline__ void clear(int block, int blocks) const {
    const int threads = static_cast<int>(blockDim.x);
    for (std::int64_t i = (block * threads) + thread_index(); i < count; i += blocks * threads)
      words[i] = 0;
  }
};

/// Rows of a dense gradient that are still to be zeroed, a tile of them by each block.
struct RowZeroing {
  static constexpr int most_tile_rows = 4096;

  RowZeroing() = default;
  explicit RowZeroing(const numerics::TableGradientProblem& problem) {
    if (!problem.dense.wanted || problem.dense.accumulate || problem.width == 0) return;
    table = problem.dense.rows;
    end_row = problem.lookup.table_rows;
    const int width = problem.width;
    const int elements = vector_width(width, table);
    vector_bytes = elements * static_cast<int>(table.data.element_bytes());
    vectors = width / elements;
    vector_stride = elements == 1 ? table.column_stride * vector_bytes : vector_bytes;
    // With more ids, a block has to search for the rows that it spares, and a larger tile pays
    // for that.
    const int tile_floats = problem.lookup.count <= few_ids ? 8192 : 32768;
    tile_rows = std::clamp(tile_floats / width, 1, most_tile_rows);
  }

  [[nodiscard]] std::int64_t tiles() const {
    return numerics::ceil_div(end_row - first_row, tile_rows);
  }

  [[nodiscard]] std::int64_t bytes() const { return (end_row - first_row) * row_bytes(); }
  [[nodiscard]] std::int64_t row_bytes() const { return std::int64_t{vectors} * vector_bytes; }

  /// Takes away the first rows, up to this size.
  RowZeroing split_off(std::int64_t most_bytes) {
    RowZeroing front = *this;
    front.end_row = first_row = std::min(end_row, first_row + (most_bytes / row_bytes()));
    return front;
  }

  [[nodiscard]] __device__ std::int64_t tile_begin(int tile) const {
    return first_row + (std::int64_t{tile} * tile_rows);
  }
  [[nodiscard]] __device__ int rows_in(int tile) const {
    const std::int64_t left = end_row - tile_begin(tile);
    return left < tile_rows ? static_cast<int>(left) : tile_rows;
  }

  /// `spares(row)` counts from the tile's start.
  template <class Spares>
  __device__ __forceinline__ void zero(int tile, const Spares& spares) const {
    if (vector_bytes == 16) zero_by<uint4>(tile, spares);
    if (vector_bytes == 8) zero_by<uint2>(tile, spares);
    if (vector_bytes == 4) zero_by<unsigned>(tile, spares);
    if (vector_bytes == 2) zero_by<std::uint16_t>(tile, spares);
  }
  __device__ __forceinline__ void zero(int tile) const {
    zero(tile, [](unsigned) { return false; });
  }
  /// Spares the rows that `mark(first_row, rows, touched)` marks. That ends with a barrier.
  template <class Mark>
  __device__ __forceinline__ void zero_unmarked(int tile, const Mark& mark) const {
    __shared__ bool touched[most_tile_rows];
    const int rows = rows_in(tile);
    for (int row = thread_index(); row < rows; row += static_cast<int>(blockDim.x))
      touched[row] = false;
    __syncthreads();
    mark(tile_begin(tile), rows, touched);
    zero(tile, [&](unsigned row) { return touched[row]; });
  }

  numerics::Rows<AnyFloat> table{};
  std::int64_t first_row = 0;
  std::int64_t end_row = 0;
  std::int64_t vector_stride = 0;  ///< in bytes
  unsigned vectors = 1;            ///< of a row
  int vector_bytes = 4;
  int tile_rows = 1;

 private:
  template <class Vector, class Spares>
  __device__ __forceinline__ void zero_by(int tile, const Spares& spares) const {
    const unsigned rows = rows_in(tile);
    const std::int64_t row_stride = table.row_stride * table.data.element_bytes();
    // A thread's vectors are a block apart, which is so many rows and columns.
    const unsigned row_step = blockDim.x / vectors;
    const unsigned column_step = blockDim.x % vectors;
    const std::int64_t step = (row_step * row_stride) + (column_step * vector_stride);
    const std::int64_t wrapping_step = step + row_stride - (vectors * vector_stride);
    // In a packed table, this shift gives each warp whole cache lines.
    std::byte* const start = table.at(tile_begin(tile), 0).as<std::byte>();
    const unsigned shift = reinterpret_cast<std::uintptr_t>(start) / sizeof(Vector) % warp_threads;
    const unsigned first = threadIdx.x - shift + (threadIdx.x < shift ? blockDim.x : 0);
    unsigned row = first / vectors;
    unsigned column = first % vectors;
    std::byte* to = start + (row * row_stride) + (column * vector_stride);
    while (row < rows) {
      if (!spares(row)) *reinterpret_cast<Vector*>(to) = {};
      const bool wraps = column + column_step >= vectors;
      row += row_step + (wraps ? 1 : 0);
      column += column_step - (wraps ? vectors : 0);
      to += wraps ? wrapping_step : step;
    }
  }
};

}  // namespace dlops::cuda
