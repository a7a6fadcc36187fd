#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "dlops/dlops.hpp"

namespace dlops::test {

/// Turns a problem that is written for f32 into one in f16 or bf16, by its tensors' names.
struct Precision {
  DType dtype = DType::f32;
  Math math = Math::ieee;
  /// Unless it is 0, it gives each tensor any of the three dtypes. Under Math::hopper the factors
  /// keep `dtype`.
  std::uint64_t mixture = 0;

  [[nodiscard]] DType dtype_of(std::string_view tensor) const;
  [[nodiscard]] std::string name() const;
};

/// The start of the name of a tensor that stays f32.
inline const std::string always_f32 = "scalar ";

/// Whether the device is a Hopper GPU, or replays one.
bool offers_hopper_math(Device device);

}  // namespace dlops::test
