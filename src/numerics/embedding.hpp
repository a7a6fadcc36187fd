#pragma once

// The embedding ops as plain problems, and the parts of their definition that both back ends share.

#include "core/bad_index.hpp"
#include "dlops/ops/embedding_bag.hpp"
#include "numerics/row_update.hpp"

namespace dlops::numerics {

/// The row sum's fan-in: the terms of a chain, and the sums that each later level adds.
inline constexpr int row_fan_in = 64;

/// Where the partial sum that starts at `begin` is kept, among those of `span` terms. Only runs
/// that are longer than `span` have any, so a window of `span` places holds the start of at most
/// one run's first, and of one later one.
constexpr std::int64_t partial_slot(std::int64_t begin, std::int64_t span, bool first_of_run) {
  return (2 * (begin / span)) + (first_of_run ? 1 : 0);
}

constexpr std::int64_t partial_slots(std::int64_t terms, std::int64_t span) {
  return terms > span ? 2 * ceil_div(terms, span) : 0;
}

struct Lookup {
  Integers ids;
  std::int64_t count;
  std::int64_t table_rows;
  std::int64_t padding;  ///< -1 for none

  [[nodiscard]] DLOPS_SHARED bool in_range(std::int64_t id) const {
    return static_cast<std::uint64_t>(id) < static_cast<std::uint64_t>(table_rows);
  }
  [[nodiscard]] DLOPS_SHARED bool is_padding(std::int64_t id) const {
    return padding >= 0 && id == padding;
  }
  [[nodiscard]] DLOPS_SHARED bool is_term(std::int64_t id) const {
    return in_range(id) && id != padding;
  }

  [[nodiscard]] DLOPS_SHARED core::BadIndex bad_id(const core::IndexNames* names,
                                                   std::uint32_t position) const {
    return {names, position, ids[position], table_rows};
  }
};

/// An id, and where it stood. Sorted, each row's terms form a run in order of position.
struct alignas(8) Occurrence {
  std::uint32_t position;
  std::uint32_t row;
};

struct Bags {
  Integers offsets;
  std::int64_t offset_count;  ///< 0 if every bag has `length` ids
  std::int64_t length;
  std::int64_t count;
  std::int64_t ids;
  Elements<const AnyFloat> weights;  ///< null for ones
  BagMode mode;

  /// That of bag `count` is the last one's end.
  [[nodiscard]] DLOPS_SHARED std::int64_t begin(std::int64_t bag) const {
    if (offset_count == 0) return bag * length;
    return bag < offset_count ? offsets[static_cast<std::uint32_t>(bag)] : ids;
  }

  [[nodiscard]] DLOPS_SHARED bool is_bad_offset(std::uint32_t index) const {
    const std::int64_t offset = offsets[index];
    return index == 0 ? offset != 0 : offset < offsets[index - 1] || offset > ids;
  }

  [[nodiscard]] DLOPS_SHARED core::BadIndex bad_offset(const core::IndexNames* names,
                                                       std::uint32_t index) const {
    return {names,
            index,
            offsets[index],
            ids,
            core::BadIndex::Kind::offset,
            index == 0 ? 0 : offsets[index - 1]};
  }

  /// The last bag in [low, high] that begins at or before `position`, or else `low`.
  [[nodiscard]] DLOPS_SHARED int find(std::int64_t position, int low, int high) const {
    while (low < high) {
      const int middle = low + ((high - low + 1) / 2);
      if (begin(middle) <= position) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return low;
  }

  [[nodiscard]] DLOPS_SHARED float weight(std::uint32_t position) const {
    return weights.data == nullptr ? 1.0F : weights[position];
  }
};

/// Whether a later value takes over a bag's maximum, held since `best_position` or -1.
DLOPS_SHARED bool replaces_maximum(float best, std::int32_t best_position, float value) {
  const bool beats = !(value <= best);  // as a NaN does
  const bool can_be_beaten = !__builtin_isnan(best);
  return best_position < 0 || (beats && can_be_beaten);
}

/// A finished row sum. The divisor is 1 unless it is a mean.
DLOPS_SHARED float finish_row_sum(float sum, float divisor) {
  return divisor == 1.0F ? sum + 0.0F : (sum + 0.0F) / divisor;
}

struct GatherProblem {
  Lookup lookup;
  Rows<const AnyFloat> weight;
  BatchRows<AnyFloat> y;
  int width;
};

struct BagProblem {
  Lookup lookup;
  Bags bags;
  Rows<const AnyFloat> weight;
  Rows<AnyFloat> y;
  Rows<std::int32_t> max_positions;  ///< null if not wanted
  int width;
};

struct RenormProblem {
  Lookup lookup;
  Rows<AnyFloat> weight;
  Scalar max_norm;
  float p;
  int width;
};

struct DenseTableGradient {
  Rows<AnyFloat> rows;
  bool wanted;
  bool accumulate;
};

struct SparseTableGradient {
  void* rows;
  std::int64_t rows_stride;
  Rows<AnyFloat> values;
  std::int64_t* count;  ///< null if not wanted
  bool wide_rows;

  DLOPS_SHARED void put_row(std::int64_t index, std::uint32_t row) const {
    if (wide_rows) {
      static_cast<std::int64_t*>(rows)[index * rows_stride] = row;
    } else {
      static_cast<std::int32_t*>(rows)[index * rows_stride] = static_cast<std::int32_t>(row);
    }
  }
};

struct TableUpdate {
  RowState state;
  RowSettings settings;
  StepControl control;
  bool wanted;
};

struct SampleWeightGradient {
  Rows<const AnyFloat> weight;
  Elements<AnyFloat> gradient;
  bool wanted;
  bool accumulate;

  DLOPS_SHARED void put(std::uint32_t position, float value) const {
    const Pointer<AnyFloat> to = gradient.data + gradient.map.offset(position);
    store(to, accumulate ? to[0] + value : value);
  }
};

/// EmbeddingBackward, or with `has_bags` EmbeddingBagBackward.
struct TableGradientProblem {
  Lookup lookup;
  BatchRows<const AnyFloat> grad_y;
  DenseTableGradient dense;
  SparseTableGradient sparse;
  TableUpdate update;
  int width;
  bool scale_by_frequency;
  bool has_bags;
  Bags bags;
  Rows<const std::int32_t> max_positions;
  SampleWeightGradient sample_weights;

  [[nodiscard]] bool wants_table_gradient() const {
    return dense.wanted || sparse.count != nullptr || update.wanted;
  }
  [[nodiscard]] DLOPS_SHARED bool is_max() const { return has_bags && bags.mode == BagMode::max; }
};

}  // namespace dlops::numerics
