#pragma once

#include "numerics/activation.hpp"
#include "numerics/lines.hpp"

namespace dlops::numerics {

/// Either pass of an activation on its own.
struct ActivationProblem {
  std::int64_t size;
  FlatInput values;  ///< x, or what the backward pass works from
  FlatInput grad_y;  ///< absent if the result is the activation of `values`
  FlatOutput result;
  Activation activation;
};

}  // namespace dlops::numerics
