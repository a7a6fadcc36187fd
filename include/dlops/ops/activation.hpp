#pragma once

#include <cstdint>
#include <string_view>

#include "dlops/core/view.hpp"

namespace dlops::inline v1 {

enum class Activation : std::uint8_t {
  none,
  relu,
  gelu,       ///< x * Phi(x), with the normal distribution function
  gelu_tanh,  ///< PyTorch's approximate="tanh"
  tanh,
  sigmoid,
};

/// y = activation(x), with the bits that DenseForward gives. `y` may be `x` itself.
struct DLOPS_API ActivationForward {
  static constexpr std::string_view name = "ActivationForward";

  ConstTensorView x{};
  TensorView y{};  ///< shaped as `x`
  Activation activation = Activation::none;
};

/// The gradient of ActivationForward. All views have one shape.
struct DLOPS_API ActivationBackward {
  static constexpr std::string_view name = "ActivationBackward";

  ConstTensorView x{};  ///< needed for gelu and gelu_tanh
  ConstTensorView y{};  ///< the forward's output; needed for relu, tanh and sigmoid
  ConstTensorView grad_y{};
  Gradient grad_x{};
  Activation activation = Activation::none;
};

}  // namespace dlops::inline v1
