#pragma once

// Hopper's tensor cores, bit for bit.

#include <cstdint>

#include "dlops/core/dtype.hpp"

namespace dlops::cpu {

/// The terms that tensor cores add to a sum at once.
inline constexpr int replay_step_terms = 16;
inline constexpr int most_replay_rows = 48;

/// Extends sums[i, j] by the terms a[i, k] * b[k, j]. No sum is left as -0.
struct Replay {
  DType factors;  ///< f16 or bf16, to which both are rounded first
  int rows;
  int columns;
  int terms;  ///< whole steps, unless the sums end with them
  const float* const* a_rows;
  std::int64_t a_term_stride;
  const float* b;  ///< its columns are adjacent
  std::int64_t b_term_stride;
  float* sums;
  std::int64_t pitch;
  bool starts;  ///< whether the sums begin as 0, and so are not read
};

void replay(const Replay& problem);

}  // namespace dlops::cpu
