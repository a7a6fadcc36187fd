#pragma once

#include <string_view>

#include "dlops/core/view.hpp"

namespace dlops::inline v1 {

/// torch.log_softmax.
struct DLOPS_API LogSoftmaxForward {
  static constexpr std::string_view name = "LogSoftmaxForward";

  ConstTensorView x{};  ///< with at least one axis
  TensorView y{};       ///< shaped as `x`
  int axis = -1;        ///< a negative one counts from the end
};

/// The gradient of LogSoftmaxForward. All views have one shape.
struct DLOPS_API LogSoftmaxBackward {
  static constexpr std::string_view name = "LogSoftmaxBackward";

  ConstTensorView y{};  ///< the forward's output
  ConstTensorView grad_y{};
  Gradient grad_x{};
  int axis = -1;
};

}  // namespace dlops::inline v1
