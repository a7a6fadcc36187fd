#pragma once

// The ids and bags of an embedding op's case.

#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>
#include <vector>

#include "conformance/case.hpp"
#include "support/ids.hpp"

namespace dlops::test {

using Sizes = std::vector<std::int64_t>;

enum class Spread : std::uint8_t { uniform, zipf, equal, padding };

/// How ids are cut into bags.
enum class Cut : std::uint8_t {
  matrix,     ///< 2-D ids
  ragged,     ///< at random offsets
  gaps,       ///< with many empty bags in a row: leading, trailing and in between
  one_long,   ///< one bag holds nearly all ids
  all_empty,  ///< the last offset is 0
};

/// The forms of a table's gradient. `overwritten` is `dense` that never accumulates.
enum class Forms : std::uint8_t { dense, overwritten, sparse, update, all };

/// What is left out is drawn anew for each case.
struct Lookup {
  Dims ids;
  std::int64_t rows;
  std::int64_t width;
  std::optional<Spread> spread{};
  std::optional<Forms> forms{};  ///< `dense` also rules out scale_grad_by_freq
  std::optional<Cut> cut{};
  std::optional<BagMode> mode{};
  Sizes runs{};  ///< how many ids name each of the first rows
  Sizes bags{};  ///< the bags' lengths

  /// Whether only the sparse form can be tested.
  [[nodiscard]] bool too_tall() const { return rows * std::max<std::int64_t>(width, 1) > 1 << 20; }

  [[nodiscard]] std::int64_t cost() const {
    const std::int64_t table = too_tall() ? 0 : rows * width;
    return ((numel(ids) * (width + 1)) + table) * element_cost;
  }
};

inline std::int64_t total(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{0});
}

/// i32 or i64, and able to hold `largest`.
inline DType index_type(Builder& builder, std::int64_t largest) {
  const bool fits = largest <= std::numeric_limits<std::int32_t>::max();
  return builder.rng().one_in(2) && fits ? DType::i32 : DType::i64;
}

/// Row `r` is named `runs[r]` times, at scattered positions.
inline Array ids_in_runs(Rng& rng, const Lookup& lookup, DType dtype) {
  Array ids{lookup.ids, dtype};
  std::int64_t placed = 0;
  for (std::size_t row = 0; row < lookup.runs.size(); ++row) {
    for (const std::int64_t end = placed + lookup.runs[row]; placed < end; ++placed) {
      const std::int64_t other = rng.between(0, placed);
      ids.set(placed, ids[other]);
      ids.set(other, static_cast<double>(row));
    }
  }
  return ids;
}

struct DrawnIds {
  Array values;
  std::optional<std::int64_t> padding{};      ///< the row
  std::optional<std::int64_t> padding_idx{};  ///< the same, perhaps counted from the end
};

inline DrawnIds draw_ids(Builder& builder, const Lookup& lookup) {
  using enum Spread;
  Rng& rng = builder.rng();
  const std::int64_t last = lookup.rows - 1;
  const DType dtype = index_type(builder, last);
  builder.note("ids", to_string(dtype));
  builder.note("rows", lookup.rows);
  if (!lookup.runs.empty()) return {ids_in_runs(rng, lookup, dtype)};
  DrawnIds drawn{Array{lookup.ids, dtype}};
  Array& ids = drawn.values;
  if (ids.size() == 0) return drawn;

  const Spread spread =
      lookup.spread ? *lookup.spread : builder.enumerator("spread", {uniform, uniform, zipf, zipf});
  if (spread == equal || spread == padding) {
    ids = filled(lookup.ids, static_cast<double>(rng.between(0, last)), dtype);
  } else {
    ids = spread == zipf ? zipf_ids(rng, lookup.ids, lookup.rows, dtype)
                         : whole_numbers(rng, lookup.ids, 0, last, dtype);
    for (const std::int64_t row : {std::int64_t{0}, last, last})
      ids.set(rng.between(0, ids.size() - 1), static_cast<double>(row));
  }
  if (spread == padding || (spread != equal && rng.one_in(2))) {
    const auto named = static_cast<std::int64_t>(ids[rng.between(0, ids.size() - 1)]);
    drawn.padding = spread == padding ? named : rng.pick<std::int64_t>({named, named, 0, last});
    drawn.padding_idx =
        builder.note("padding_idx", *drawn.padding - (rng.one_in(2) ? lookup.rows : 0));
  }
  return drawn;
}

/// Where each bag starts, and where the last one ends: at `count` at most.
inline Sizes draw_bounds(Rng& rng, Cut cut, std::int64_t count) {
  if (cut == Cut::all_empty) return Sizes(rng.pick({2, 5, 70}));
  if (cut == Cut::one_long) return {0, std::min<std::int64_t>(count, 1), count, count};
  Sizes bounds{0, count};
  const std::int64_t mean_length = rng.pick({1, 3, 20, 100});
  for (std::int64_t i = count / mean_length; i > 0; --i) bounds.push_back(rng.between(0, count));
  if (cut == Cut::gaps) {
    for (const std::int64_t at : {std::int64_t{0}, count / 3, count})
      bounds.insert(bounds.end(), rng.pick({1, 40, 300}), at);
  }
  std::ranges::sort(bounds);
  return bounds;
}

struct DrawnBags {
  DrawnIds ids;
  Sizes bounds{0};

  [[nodiscard]] std::int64_t count() const { return std::ssize(bounds) - 1; }
};

/// Sets the fields that both bag ops have, but for `max_positions`.
template <class Op>
DrawnBags draw_bags(Builder& builder, Lookup lookup, Op& op) {
  using enum Cut;
  using enum BagMode;
  Rng& rng = builder.rng();
  const std::int64_t count = numel(lookup.ids);
  Cut cut = builder.enumerator("cut", {ragged, ragged, ragged, gaps, one_long});
  if (lookup.cut) cut = *lookup.cut;
  if (lookup.ids.size() == 2) cut = matrix;
  if (cut != matrix) lookup.ids = {count};
  op.mode = builder.exact() ? rng.pick({sum, sum, max}) : rng.pick({sum, mean, max});
  if (lookup.mode && !(builder.exact() && lookup.mode == mean)) op.mode = *lookup.mode;
  builder.note("mode", static_cast<int>(op.mode));
  op.include_last_offset = builder.flag("include_last_offset") || cut == all_empty;

  DrawnBags drawn{draw_ids(builder, lookup)};
  if (cut == matrix) {
    for (std::int64_t bag = 1; bag <= lookup.ids[0]; ++bag)
      drawn.bounds.push_back(bag * lookup.ids[1]);
  } else if (!lookup.bags.empty()) {
    for (const std::int64_t length : lookup.bags)
      drawn.bounds.push_back(drawn.bounds.back() + length);
  } else {
    const bool has_tail = op.include_last_offset && lookup.runs.empty() && rng.one_in(2);
    drawn.bounds = draw_bounds(rng, cut, has_tail ? rng.between(count / 2, count) : count);
  }
  // Ids past the last offset are not read, so they may be out of range.
  for (std::int64_t i = drawn.bounds.back(); i < count; i += 2) drawn.ids.values.set(i, -7);

  op.ids = builder.stage().input("ids", drawn.ids.values);
  op.padding_idx = drawn.ids.padding_idx;
  if (cut != matrix) {
    Array offsets{{drawn.count() + (op.include_last_offset ? 1 : 0)}, index_type(builder, count)};
    for (std::int64_t i = 0; i < offsets.size(); ++i)
      offsets.set(i, static_cast<double>(drawn.bounds[i]));
    op.offsets = builder.stage().input("offsets", offsets);
  }
  if (op.mode == sum && !rng.one_in(3))
    op.per_sample_weights = builder.input("per_sample_weights", lookup.ids);
  return drawn;
}

/// For each bag and column, some member's position, as a forward pass might have given.
inline Array draw_max_positions(Rng& rng, const DrawnBags& bags, std::int64_t width) {
  Array positions = filled({bags.count(), width}, -1, DType::i32);
  for (std::int64_t bag = 0; bag < bags.count(); ++bag) {
    std::vector<double> members;
    for (std::int64_t i = bags.bounds[bag]; i < bags.bounds[bag + 1]; ++i) {
      if (static_cast<std::int64_t>(bags.ids.values[i]) != bags.ids.padding)
        members.push_back(static_cast<double>(i));
    }
    for (std::int64_t column = 0; column < width && !members.empty(); ++column)
      positions.set((bag * width) + column, members[rng.bits() % members.size()]);
  }
  return positions;
}

}  // namespace dlops::test
