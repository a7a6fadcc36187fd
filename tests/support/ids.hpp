#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "support/array.hpp"

namespace dlops::test {

inline constexpr std::array bag_modes{BagMode::sum, BagMode::mean, BagMode::max};

/// Ids whose frequency falls about as 1 / rank, with the frequent ones scattered over the table.
inline Array zipf_ids(Rng& rng, const Dims& shape, std::int64_t rows, DType dtype = DType::i64) {
  const auto limit = static_cast<std::uint64_t>(rows);
  const auto bits = static_cast<std::uint64_t>(std::bit_width(limit));
  Array ids{shape, dtype};
  for (std::int64_t i = 0, count = ids.size(); i < count; ++i) {
    const std::uint64_t drawn = rng.bits() % limit;
    const std::uint64_t rank = drawn >> (rng.bits() % bits);
    ids.set(i, static_cast<double>((rank + 1) * 2654435761 % limit));
  }
  return ids;
}

/// The starts of `bags` bags that share `count` ids, each longer than the last.
inline Array growing_bags(std::int64_t bags, std::int64_t count, DType dtype = DType::i64) {
  Array offsets{{bags}, dtype};
  for (std::int64_t bag = 0; bag < bags; ++bag) {
    const std::int64_t start = count * bag * bag / (bags * bags);
    offsets.set(bag, static_cast<double>(start));
  }
  return offsets;
}

}  // namespace dlops::test
