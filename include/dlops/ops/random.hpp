#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "dlops/core/scalar.hpp"
#include "dlops/core/view.hpp"

namespace dlops::inline v1 {

/// Picks a sequence of random numbers. Equal keys draw equal numbers, on every device.
struct RandomKey {
  std::uint64_t seed = 0;
  /// Tells one use from the next. An optimizer's `step` tensor serves, and advances under replay.
  Counter call{};
  /// Tells apart the users of one seed and call.
  std::uint32_t layer = 0;
};

/// Draws from [low, high), both rounded to the dtype. An element's value depends only on the key
/// and its row-major position.
struct DLOPS_API FillUniform {
  static constexpr std::string_view name = "FillUniform";

  TensorView out{};
  double low = 0;
  double high = 1;
  RandomKey key{};
};

/// Draws from a normal distribution, keyed as FillUniform is.
struct DLOPS_API FillNormal {
  static constexpr std::string_view name = "FillNormal";

  TensorView out{};
  double mean = 0;
  double stddev = 1;
  RandomKey key{};
};

/// Shuffles host memory. `key.call` must be a number, or a view on the CPU.
DLOPS_API void shuffle(std::span<std::int64_t> values, const RandomKey& key);

}  // namespace dlops::inline v1
