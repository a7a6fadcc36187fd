#pragma once

#include "numerics/floats.hpp"

namespace dlops::numerics {

/// One parameter's packed arrays, of `size` elements each. Those that an op lacks are null,
/// as are those that are not f32.
struct Parameter {
  std::int64_t size;
  float* gradient;      ///< written only by clipping
  float* weight;        ///< the master, if there is one
  float* first_moment;  ///< SGD's momentum buffer and Adagrad's sum, too
  float* second_moment;
  float* max_second_moment;

  /// AMSGrad's maximum for an optimizer with moments, and otherwise a momentum buffer.
  [[nodiscard]] constexpr bool has_optional_state(bool has_moments) const {
    return (has_moments ? max_second_moment : first_moment) != nullptr;
  }
};

/// The two arrays of a Parameter that may be f16 or bf16, whatever they are.
struct StoredParameter {
  FloatAddress<AnyFloat> gradient, weight;
};

}  // namespace dlops::numerics
