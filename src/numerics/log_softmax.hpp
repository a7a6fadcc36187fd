#pragma once

#include "numerics/lines.hpp"
#include "numerics/loss.hpp"

namespace dlops::numerics {

struct LogSoftmaxProblem {
  LineShape shape;
  InputLines x;
  OutputLines y;
};

struct LogSoftmaxGradient {
  LineShape shape;
  InputLines y, grad_y;
  OutputLines grad_x;
};

/// The subtraction gives a certain class +0, where a negation would give −0.
DLOPS_SHARED float log_probability(float logit, float largest, float log_sum) {
  return 0.0F - surprise(logit, largest, log_sum);
}

DLOPS_SHARED float log_softmax_gradient(float y, float grad_y, float sum_of_grad_y) {
  return flush(fma(-exp(y), sum_of_grad_y, grad_y));
}

}  // namespace dlops::numerics
