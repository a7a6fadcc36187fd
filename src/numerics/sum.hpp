#pragma once

#include "numerics/lines.hpp"
#include "numerics/scalar.hpp"

namespace dlops::numerics {

/// Each line of x gives one element of y.
struct SumProblem {
  LineShape shape;
  InputLines x;
  FlatOutput y;
  Scalar divisor = 1.0;
};

}  // namespace dlops::numerics
