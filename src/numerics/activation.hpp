#pragma once

#include "dlops/ops/activation.hpp"
#include "numerics/elementary.hpp"

namespace dlops::numerics {

/// Past this size both GELUs are flat, and bounding z keeps ∞ * 0 out of them.
DLOPS_SHARED float gelu_bounded(float z) { return z < -14.0F ? -14.0F : (z > 14.0F ? 14.0F : z); }

inline constexpr float gelu_linear = 1.59576912F;   // √(8/π)
inline constexpr float gelu_cubic = 0.0713548163F;  // √(8/π) * 0.044715

DLOPS_SHARED float gelu_tanh_argument(float z) { return z * fma(z * z, gelu_cubic, gelu_linear); }

DLOPS_SHARED float gated(float z, float gate) { return gate == 0.0F ? 0.0F : flush(z * gate); }

DLOPS_SHARED float gelu_slope(float z) {
  constexpr float density_at_zero = 0.398942280F;
  return fma(gelu_bounded(z) * density_at_zero, gaussian(z), normal_cdf(z));
}

DLOPS_SHARED float gelu_tanh_slope(float z) {
  const float bounded = gelu_bounded(z);
  const float argument = gelu_tanh_argument(bounded);
  const float decay = moderate_exp(-abs(argument));
  const float larger = moderate_quotient(1.0F, 1.0F + decay);
  const float smaller = decay * larger;
  const float argument_slope = fma(bounded * bounded, 3.0F * gelu_cubic, gelu_linear);
  return fma(bounded * argument_slope, larger * smaller, argument < 0.0F ? smaller : larger);
}

DLOPS_SHARED float activate(Activation activation, float z) {
  switch (activation) {
    case Activation::relu:
      return z <= 0.0F ? 0.0F : z;
    case Activation::gelu:
      return gated(z, normal_cdf(z));
    case Activation::gelu_tanh:
      return gated(z, sigmoid(gelu_tanh_argument(gelu_bounded(z))));
    case Activation::tanh:
      return tanh(z);
    case Activation::sigmoid:
      return flush(sigmoid(z));
    default:
      return z;
  }
}

/// Whether the backward pass works from the activation's input rather than its output.
constexpr bool saves_preactivation(Activation activation) {
  return activation == Activation::gelu || activation == Activation::gelu_tanh;
}

DLOPS_SHARED float activation_gradient(Activation activation, float saved, float grad_y) {
  switch (activation) {
    case Activation::relu:
      return saved <= 0.0F ? 0.0F : grad_y;
    case Activation::gelu:
      return flush(grad_y * gelu_slope(saved));
    case Activation::gelu_tanh:
      return flush(grad_y * gelu_tanh_slope(saved));
    case Activation::tanh:
      return flush(grad_y * fma(-saved, saved, 1.0F));
    case Activation::sigmoid:
      return flush(grad_y * (saved * (1.0F - saved)));
    default:
      return grad_y;
  }
}

}  // namespace dlops::numerics
