#pragma once

// How the weights of a step's product are cut into what one block can hold in registers.

#include "numerics/lstm.hpp"

namespace dlops::cuda::lstm {

using numerics::gate_count;

inline constexpr int chain_terms = numerics::recurrent_chain_terms;
/// In shared memory. The padding puts the chains that a warp reads in different banks.
inline constexpr int chain_pitch = chain_terms + 4;
/// A thread holds one chain of this many neighbouring columns.
inline constexpr int thread_columns = 2;
/// A band is this many neighbouring units.
inline constexpr int band_units = chain_terms;
inline constexpr int most_bands = 16;  ///< of a persistent kernel

DLOPS_SHARED int bands_of(std::int64_t hidden) {
  return static_cast<int>(numerics::ceil_div(hidden, band_units));
}

/// Columns and terms that are gates are counted unit by unit. Blocks go through the groups of
/// chains for one tile of columns, and then for the next.
struct WeightCut {
  WeightCut(std::int64_t all_columns, std::int64_t all_terms, int block_columns, int block_chains,
            int block_threads)
      : columns(block_columns),
        chains(block_chains),
        threads(block_threads),
        tiles(static_cast<int>(numerics::ceil_div(all_columns, columns))),
        groups(static_cast<int>(numerics::ceil_div(all_terms, chains * chain_terms))) {}

  [[nodiscard]] DLOPS_SHARED std::int64_t blocks() const { return std::int64_t{tiles} * groups; }

  int columns, chains, threads;  ///< of a block. Threads go through a chain's columns first.
  int tiles, groups;
};

}  // namespace dlops::cuda::lstm
