#pragma once

// How the tensor-core kernels share out a recurrence. A team of blocks holds one direction's
// recurrent weights in its registers, and takes waves of samples through all the steps. A block
// computes a few groups of 16 units, and has a warp for each group and each band of 64 units, from
// which that group's terms come.

#include <algorithm>

#include "cuda/lstm/weight_cut.hpp"

namespace dlops::cuda::lstm::tensor {

inline constexpr int group_units = 16;
inline constexpr int band_groups = band_units / group_units;
inline constexpr int most_warps = 16;
static_assert(most_bands <= most_warps);
inline constexpr int most_threads = 32 * most_warps;
/// The samples that the tensor cores take at once.
inline constexpr int party_samples = 8;

/// The fewest blocks that a team can have.
inline int smallest_team(std::int64_t hidden) {
  const int bands = bands_of(hidden);
  int groups = 1;
  while (2 * groups <= std::min(most_warps / bands, bands * band_groups)) groups *= 2;
  return bands * band_groups / groups;
}

struct Teams {
  /// For a layer whose smallest team fits, and at least one sample. Teams are as large as they can
  /// be while each has only one party, since a block's step is shorter if it has less to multiply.
  Teams(std::int64_t hidden, int samples, int all_directions, int multiprocessors)
      : bands(bands_of(hidden)), members(bands * band_groups) {
    const int fewest = smallest_team(hidden);
    const auto room = [&] { return multiprocessors / (members * all_directions); };
    while (members > fewest && std::int64_t{room()} * party_samples < samples) members /= 2;
    directions = room() > 0 ? all_directions : 1;
    count = std::min(samples, multiprocessors / (members * directions));
    limit_waves(samples, samples);
  }

  /// Evens out the waves too.
  void limit_waves(int samples, int most_samples) {
    const std::int64_t waves = numerics::ceil_div(numerics::ceil_div(samples, count), most_samples);
    wave_samples = static_cast<int>(numerics::ceil_div(samples, waves * count));
    count = std::min(count, static_cast<int>(numerics::ceil_div(samples, wave_samples)));
  }

  [[nodiscard]] DLOPS_SHARED int groups() const { return bands * band_groups / members; }
  [[nodiscard]] DLOPS_SHARED int block_units() const { return groups() * group_units; }

  /// One for each cell of a wave if there can be, and at least those that hold the weights.
  [[nodiscard]] int block_threads() const {
    const std::int64_t cells = numerics::round_up(std::int64_t{block_units()} * wave_samples, 32);
    return static_cast<int>(std::clamp<std::int64_t>(cells, 32 * groups() * bands, most_threads));
  }

  int bands;
  int members;
  int directions = 1;  ///< in one launch
  int count = 1;       ///< in each direction
  int wave_samples = 1;
};

}  // namespace dlops::cuda::lstm::tensor
