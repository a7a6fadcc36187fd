#pragma once

#include <optional>
#include <string_view>

#include "dlops/core/scalar.hpp"
#include "dlops/core/view.hpp"

namespace dlops::inline v1 {

/// The sum or mean over any axes, and so also the gradient of a broadcast.
struct DLOPS_API Sum {
  static constexpr std::string_view name = "Sum";

  ConstTensorView x{};
  /// Shaped as `x`, but with size 1 on the axes to sum over. Leading ones of those may be left out.
  Gradient y{};
  /// Divides each sum by its number of terms.
  bool mean = false;
  /// With `mean`: divide by this instead, such as the size of a whole sharded batch.
  std::optional<Scalar> divisor{};
};

}  // namespace dlops::inline v1
