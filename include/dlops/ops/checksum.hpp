#pragma once

#include <cstdint>
#include <string_view>

#include "dlops/core/view.hpp"
#include "dlops/runtime/stream.hpp"

namespace dlops::inline v1 {

/// A 64-bit hash of a view's elements in row-major order, equal on every device. A change to any
/// one element changes it, but all NaNs hash alike.
struct DLOPS_API Checksum {
  static constexpr std::string_view name = "Checksum";

  ConstTensorView input{};  ///< of any dtype
  TensorView out{};         ///< one i64
  std::uint64_t seed = 0;
  /// Adds the old `out` to the seed, so that successive calls cover several tensors.
  bool chain = false;
};

/// Runs the op Checksum, and waits for its result. To cover several tensors, pass each result as
/// the next `seed`.
DLOPS_API std::uint64_t checksum(const Stream& stream, const ConstTensorView& view,
                                 std::uint64_t seed = 0);

}  // namespace dlops::inline v1
