#include <algorithm>
#include <bit>

#include "cpu/floats-inl.hpp"
#include "cpu/product/replay.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

// Lanes are different sums. A step is computed in double, where the products, their alignment and
// their sum are all exact and in range. Infinities and NaNs therefore need no path of their own.

constexpr int step_terms = replay_step_terms;
constexpr int step_lanes = 16;
constexpr int fraction_bits = 25;
constexpr int lowest_alignment = -133;
/// Even with the largest exponent of another factor, it stays under the lowest alignment.
constexpr int exponent_of_zero = -1000;

HWY_INLINE int exponent_of(float value, int lowest) {
  const int stored = ((numerics::to_bits(value) >> 23) & 0xff) - 127;
  return value == 0.0F ? exponent_of_zero : std::max(stored, lowest);
}

HWY_INLINE double power_of_two(int exponent) {
  return std::bit_cast<double>(std::int64_t{exponent + 1023} << 52);
}

/// From 2¹²⁸ on, that is infinity.
HWY_INLINE float truncated_to_f32(double value) {
  const auto nearest = static_cast<float>(value);
  const double size = __builtin_fabs(value);
  const bool went_up = numerics::abs(nearest) > size && size < 0x1p128;
  return numerics::from_bits(numerics::to_bits(nearest) - (went_up ? 1 : 0));
}

/// A row of a in one step, or a term of b in a few columns.
struct Factors {
  alignas(64) double values[step_lanes];
  alignas(64) int exponents[step_lanes];

  /// Zeros follow the first `count`, and leave a sum as it is.
  HWY_INLINE void load(DType dtype, const float* from, std::int64_t stride, int count) {
    alignas(64) float narrow[step_lanes] = {};
    if (count == step_lanes && stride == 1) {
      std::copy_n(from, step_lanes, narrow);
    } else {
      for (int i = 0; i < count; ++i) narrow[i] = from[i * stride];
    }
    round_all(dtype, narrow, step_lanes);
    const int lowest = dtype == DType::f16 ? -14 : -126;
#pragma omp simd
    for (int i = 0; i < step_lanes; ++i) {
      values[i] = narrow[i];
      exponents[i] = exponent_of(narrow[i], lowest);
    }
  }
};
static_assert(step_lanes == step_terms);

HWY_NOINLINE void take_step(const Factors* a, int rows, const Factors (&b)[step_terms],
                            float (*sums)[step_lanes]) {
  alignas(64) int alignments[most_replay_rows][step_lanes];
  for (int row = 0; row < rows; ++row) {
#pragma omp simd
    for (int lane = 0; lane < step_lanes; ++lane) {
      int largest = std::max(exponent_of(sums[row][lane], -126), int{lowest_alignment});
#pragma GCC unroll 16
      for (int k = 0; k < step_terms; ++k)
        largest = std::max(int{largest}, a[row].exponents[k] + b[k].exponents[lane]);
      alignments[row][lane] = largest - fraction_bits;
    }
  }
  for (int row = 0; row < rows; ++row) {
#pragma omp simd simdlen(step_lanes)
    for (int lane = 0; lane < step_lanes; ++lane) {
      const double scale = power_of_two(-alignments[row][lane]);
      double even = __builtin_trunc(sums[row][lane] * scale);
      double odd = 0;
#pragma GCC unroll 8
      for (int k = 0; k < step_terms; k += 2) {
        even += __builtin_trunc(a[row].values[k] * b[k].values[lane] * scale);
        odd += __builtin_trunc(a[row].values[k + 1] * b[k + 1].values[lane] * scale);
      }
      sums[row][lane] = truncated_to_f32((even + odd) * power_of_two(alignments[row][lane])) + 0.0F;
    }
  }
}

void replay_steps(const Replay& problem) {
  constexpr int most_columns = 4 * step_lanes;
  Factors a[most_replay_rows];
  Factors b[step_terms];
  alignas(64) float sums[most_columns / step_lanes][most_replay_rows][step_lanes];
  for (int left = 0; left < problem.columns; left += most_columns) {
    const int columns = std::min(most_columns, problem.columns - left);
    // Calls `visit(its own sums, the caller's, how many)` for each row of each strip.
    const auto for_each_run = [&](const auto& visit) {
      for (int column = 0; column < columns; column += step_lanes) {
        for (int row = 0; row < problem.rows; ++row) {
          visit(sums[column / step_lanes][row],
                problem.sums + (row * problem.pitch) + left + column,
                std::min(step_lanes, columns - column));
        }
      }
    };
    for_each_run([&](float* own, const float* given, int count) {
      std::fill_n(own, step_lanes, 0.0F);
      if (!problem.starts) std::copy_n(given, count, own);
    });
    for (int term = 0; term < problem.terms; term += step_terms) {
      const int terms = std::min(step_terms, problem.terms - term);
      for (int row = 0; row < problem.rows; ++row) {
        a[row].load(problem.factors, problem.a_rows[row] + (term * problem.a_term_stride),
                    problem.a_term_stride, terms);
      }
      for (int column = 0; column < columns; column += step_lanes) {
        const float* const first = problem.b + (term * problem.b_term_stride) + left + column;
        for (int k = 0; k < step_terms; ++k) {
          b[k].load(problem.factors, first + (std::min(k, terms - 1) * problem.b_term_stride), 1,
                    k < terms ? std::min(step_lanes, columns - column) : 0);
        }
        take_step(a, problem.rows, b, sums[column / step_lanes]);
      }
    }
    for_each_run([](const float* own, float* given, int count) { std::copy_n(own, count, given); });
  }
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(replay_steps);

void replay(const Replay& problem) { DLOPS_DISPATCH(replay_steps)(problem); }

}  // namespace dlops::cpu
#endif
