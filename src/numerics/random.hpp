#pragma once

#include <cmath>

#include "dlops/ops/random.hpp"
#include "numerics/elementary.hpp"
#include "numerics/floats.hpp"
#include "numerics/scalar.hpp"

namespace dlops::numerics {

struct PhiloxWords {
  std::uint32_t first, second, third, fourth;
};

struct PhiloxKey {
  std::uint32_t low, high;
};

/// Philox4x32-10.
template <int Rounds = 10>
DLOPS_SHARED PhiloxWords philox(PhiloxWords counter, PhiloxKey key) {
  if constexpr (Rounds == 0) {
    return counter;
  } else {
    const std::uint64_t lower = std::uint64_t{0xD2511F53} * counter.first;
    const std::uint64_t upper = std::uint64_t{0xCD9E8D57} * counter.third;
    return philox<Rounds - 1>({static_cast<std::uint32_t>(upper >> 32) ^ counter.second ^ key.low,
                               static_cast<std::uint32_t>(upper),
                               static_cast<std::uint32_t>(lower >> 32) ^ counter.fourth ^ key.high,
                               static_cast<std::uint32_t>(lower)},
                              {key.low + 0x9E3779B9, key.high + 0xBB67AE85});
  }
}

DLOPS_SHARED PhiloxWords philox_counter(std::uint64_t lower, std::uint64_t upper) {
  return {static_cast<std::uint32_t>(lower), static_cast<std::uint32_t>(lower >> 32),
          static_cast<std::uint32_t>(upper), static_cast<std::uint32_t>(upper >> 32)};
}

/// Keeps ops that share a RandomKey from drawing related numbers.
enum class Purpose : std::uint8_t { uniform, normal, dropout, shuffle };

DLOPS_SHARED PhiloxKey derive_key(const RandomKey& key, Purpose purpose) {
  const std::uint64_t user = key.layer | (static_cast<std::uint64_t>(purpose) << 32);
  const PhiloxWords words =
      philox(philox_counter(read(key.call), user),
             {static_cast<std::uint32_t>(key.seed), static_cast<std::uint32_t>(key.seed >> 32)});
  return {words.first, words.second};
}

inline constexpr float sine_over_angle[] = {1.57079637F, -0.645966709F, 0.0797135457F,
                                            -0.0046893158F};
inline constexpr float cosine_of_angle[] = {1.0F, -1.23370051F, 0.253668517F, -0.0208552405F,
                                            0.000893507153F};

struct NormalPair {
  float cosine, sine;
};

/// Two standard normal values, at most 6.7 in size.
DLOPS_SHARED NormalPair box_muller(std::uint32_t radius_word, std::uint32_t angle_word) {
  const float unit =
      (static_cast<float>(static_cast<std::int32_t>(radius_word >> 1)) + 0.5F) * 0x1p-31F;
  const float radius = sqrt(-2.0F * log(unit));
  // 24 bits give an angle within ±45°, in right angles. The two lowest bits pick the quadrant.
  const float angle = static_cast<float>(static_cast<std::int32_t>(angle_word) >> 8) * 0x1p-24F;
  const float square = angle * angle;
  const float sine = angle * polynomial<sine_over_angle>(square);
  const float cosine = polynomial<cosine_of_angle>(square);
  const bool quarter_turn = (angle_word & 1) != 0;
  const float signed_radius = (angle_word & 2) != 0 ? -radius : radius;
  return {signed_radius * (quarter_turn ? -sine : cosine),
          signed_radius * (quarter_turn ? cosine : sine)};
}

/// The values of four neighbouring elements.
struct Draws {
  float first, second, third, fourth;
};

struct UniformDistribution {
  static constexpr Purpose purpose = Purpose::uniform;
  float low, high;
  float largest;  ///< the float before `high`, unless that is under `low`

  [[nodiscard]] DLOPS_SHARED float draw(std::uint32_t word) const {
    const float unit = static_cast<float>(static_cast<std::int32_t>(word >> 8)) * 0x1p-24F;
    const float value = fma(unit, high - low, low);
    return value < high ? value : largest;
  }
  DLOPS_SHARED Draws operator()(PhiloxWords words) const {
    return {draw(words.first), draw(words.second), draw(words.third), draw(words.fourth)};
  }
};

struct NormalDistribution {
  static constexpr Purpose purpose = Purpose::normal;
  float mean, stddev;

  DLOPS_SHARED Draws operator()(PhiloxWords words) const {
    const NormalPair front = box_muller(words.first, words.second);
    const NormalPair back = box_muller(words.third, words.fourth);
    return {fma(front.cosine, stddev, mean), fma(front.sine, stddev, mean),
            fma(back.cosine, stddev, mean), fma(back.sine, stddev, mean)};
  }
};

inline UniformDistribution distribution_of(const FillUniform& op) {
  const auto low = static_cast<float>(op.low);
  const auto high = static_cast<float>(op.high);
  return {low, high, std::nextafter(high, low)};
}

/// What a draw is held to, so that rounding it to f16 or bf16 does not take it to `high`.
inline float ceiling_of(const FillUniform& op) {
  const DType dtype = op.out.dtype();
  const float high = rounded(dtype, static_cast<float>(op.high));
  if (!is_narrow(dtype) || rounded(dtype, static_cast<float>(op.low)) == high) return infinity;
  const int bits = dtype == DType::f16 ? F16::from(high).bits : Bf16::from(high).bits;
  const auto below = static_cast<std::uint16_t>(high > 0 ? bits - 1 : (bits | 0x8000) + 1);
  return dtype == DType::f16 ? static_cast<float>(F16{below}) : Bf16{below};
}

inline NormalDistribution distribution_of(const FillNormal& op) {
  return {static_cast<float>(op.mean), static_cast<float>(op.stddev)};
}

}  // namespace dlops::numerics
