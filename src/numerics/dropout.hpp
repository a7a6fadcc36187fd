#pragma once

#include "numerics/random.hpp"

namespace dlops::numerics {

struct DropoutShape {
  std::int64_t samples = 1;
  std::int64_t steps = 1;
  std::int64_t features = 1;
  bool step_first = false;
};

/// Dropout with its hyperparameters read.
struct DropoutRule {
  PhiloxKey key;
  std::uint64_t first_sample;
  std::uint64_t first_step;
  std::uint32_t threshold;
  float scale;
  bool keeps_any;

  /// The upper three words of the counter for one row of features.
  [[nodiscard]] DLOPS_SHARED PhiloxWords row_counter(const DropoutShape& shape,
                                                     std::int64_t row) const {
    const std::int64_t inner_size = shape.step_first ? shape.samples : shape.steps;
    const std::int64_t outer = inner_size == 1 ? row : row / inner_size;
    const std::int64_t inner = row - (outer * inner_size);
    return philox_counter((first_step + (shape.step_first ? outer : inner)) << 32,
                          first_sample + (shape.step_first ? inner : outer));
  }

  [[nodiscard]] DLOPS_SHARED float apply(float x, std::uint32_t word) const {
    const float kept = keeps_any ? x * scale : 0.0F;
    return word >= threshold ? kept : 0.0F;
  }
};

/// Dropout on packed arrays.
struct DropoutProblem {
  DropoutShape shape;
  FloatAddress<const AnyFloat> x;
  MixedSink y;
  Scalar p;
  RandomKey key;
  Counter first_sample;
  Counter first_step;

  [[nodiscard]] DLOPS_SHARED std::int64_t rows() const { return shape.samples * shape.steps; }

  [[nodiscard]] DLOPS_SHARED DropoutRule rule() const {
    // A view's value has not been checked.
    const double chance = read(p) > 0 ? read(p) : 0.0;
    const bool keeps_any = chance < 1;
    return {derive_key(key, Purpose::dropout),
            static_cast<std::uint64_t>(read(first_sample)),
            static_cast<std::uint64_t>(read(first_step)),
            keeps_any ? static_cast<std::uint32_t>(chance * 0x1p32) : 0,
            keeps_any ? static_cast<float>(1 / (1 - chance)) : 0.0F,
            keeps_any};
  }
};

}  // namespace dlops::numerics
