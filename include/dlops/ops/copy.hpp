#pragma once

#include <string_view>

#include "dlops/core/view.hpp"

namespace dlops::inline v1 {

/// Copies between two views of one shape on the stream's device, with any strides. They have one
/// dtype, or each is f32, f16 or bf16, and then values are rounded to the nearest.
struct DLOPS_API Copy {
  static constexpr std::string_view name = "Copy";

  ConstTensorView source{};
  TensorView destination{};
};

/// Sets every element. `value` must be within the dtype's range, and whole for an integer.
/// For f16 and bf16 it is rounded to f32 first.
struct DLOPS_API Fill {
  static constexpr std::string_view name = "Fill";

  TensorView out{};
  double value = 0;
};

}  // namespace dlops::inline v1
