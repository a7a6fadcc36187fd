#pragma once

#include <string_view>

#include "dlops/core/view.hpp"
#include "dlops/ops/activation.hpp"

namespace dlops::inline v1 {

/// y = activation(x @ weight^T + bias), as torch.nn.Linear followed by the activation.
struct DLOPS_API DenseForward {
  static constexpr std::string_view name = "DenseForward";

  ConstTensorView x{};       ///< [..., in]
  ConstTensorView weight{};  ///< [out, in]
  ConstTensorView bias{};    ///< optional, [out]
  TensorView y{};            ///< [..., out]
  Activation activation = Activation::none;
  /// Optional, [..., out]: what the activation was applied to. The GELUs' backward needs it.
  TensorView preactivation{};
};

/// The gradients of DenseForward. Each is optional.
struct DLOPS_API DenseBackward {
  static constexpr std::string_view name = "DenseBackward";

  ConstTensorView x{};       ///< [..., in]; needed for `grad_weight`
  ConstTensorView weight{};  ///< [out, in]; needed for `grad_x`
  ConstTensorView y{};       ///< the forward's output; needed for relu, tanh and sigmoid
  ConstTensorView grad_y{};  ///< [..., out]
  Gradient grad_x{};         ///< [..., in]
  Gradient grad_weight{};    ///< [out, in]
  Gradient grad_bias{};      ///< [out]
  Activation activation = Activation::none;
  ConstTensorView preactivation{};  ///< the forward's; needed for gelu and gelu_tanh
};

}  // namespace dlops::inline v1
