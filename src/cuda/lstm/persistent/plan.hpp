#pragma once

// How the persistent kernels share out a recurrence. A team of blocks holds one direction's
// recurrent weights in its registers, and takes its share of the samples through all the steps.

#include <algorithm>

#include "cuda/lstm/weight_cut.hpp"

namespace dlops::cuda::lstm::persistent {

/// A block's threads that hold weights, and only multiply.
inline constexpr int multipliers = 256;
/// Its other warps. Each does all the rest for one party of samples.
inline constexpr int stewards = 4;
inline constexpr int steward_lanes = 32;
inline constexpr int most_party_samples = 8;

/// A block has every chain of the four gates of a few units, at most one for each lane.
inline WeightCut forward_cut(std::int64_t hidden) {
  const int bands = bands_of(hidden);
  const int units = std::min(steward_lanes, multipliers * thread_columns / (gate_count * bands));
  return {gate_count * hidden, hidden, gate_count * units, bands, multipliers};
}

/// A block has the four chains that are the gates of one band, for the columns of two bands.
inline WeightCut backward_cut(std::int64_t hidden) {
  return {hidden, gate_count * hidden, thread_columns * band_units, gate_count, multipliers};
}

/// The batch in runs of samples, which are dealt to the teams, and then to their stewards, in as
/// few waves as possible. The larger ones come first.
struct Parties {
  /// For a team that fits, and at least one sample. A multiprocessor holds one block.
  Parties(int members, int samples, int all_directions, int multiprocessors, int most_samples)
      : directions(std::min(all_directions, multiprocessors / members)),
        teams(std::min(samples, multiprocessors / (members * directions))),
        count(std::min(samples, in_a_wave() * static_cast<int>(numerics::ceil_div(
                                                  samples, in_a_wave() * most_samples)))),
        smallest(samples / count),
        larger(samples % count) {}

  [[nodiscard]] DLOPS_SHARED int in_a_wave() const { return teams * stewards; }
  [[nodiscard]] DLOPS_SHARED int size_of(int party) const {
    return smallest + (party < larger ? 1 : 0);
  }
  [[nodiscard]] DLOPS_SHARED int first_of(int party) const {
    return (party * smallest) + (party < larger ? party : larger);
  }

  int directions;  ///< in one launch
  int teams;       ///< in each direction
  int count, smallest, larger;
};

}  // namespace dlops::cuda::lstm::persistent
