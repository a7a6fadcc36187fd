#pragma once

#include "dlops/core/layout.hpp"
#include "numerics/floats.hpp"

namespace dlops::numerics {

struct CopyAxis {
  std::int64_t size = 1;
  std::int64_t source_stride = 0;
  std::int64_t destination_stride = 0;
};

/// A copy as a batch of planes. `columns` is the axis along which the destination is densest;
/// `rows` is the source's, if that is another.
struct CopyProblem {
  const void* source;  ///< null to write `fill_bits` instead
  void* destination;
  std::uint64_t fill_bits;  ///< the element, as often as it fits
  int element_bytes;
  CopyAxis columns;
  CopyAxis rows;
  int batch_rank;
  CopyAxis batch[max_rank - 2];
  std::int64_t planes;

  struct Offsets {
    std::int64_t source, destination;
  };

  [[nodiscard]] DLOPS_SHARED Offsets plane_offsets(std::int64_t plane) const {
    Offsets offsets{0, 0};
    for (int axis = 0; axis < batch_rank; ++axis) {
      const std::int64_t index = plane % batch[axis].size;
      plane /= batch[axis].size;
      offsets.source += index * batch[axis].source_stride;
      offsets.destination += index * batch[axis].destination_stride;
    }
    return offsets;
  }

  [[nodiscard]] bool has_packed_rows() const {
    return columns.destination_stride == 1 && (source == nullptr || columns.source_stride == 1);
  }
  [[nodiscard]] bool is_one_run() const {
    return planes == 1 && rows.size == 1 && has_packed_rows();
  }

  /// Whether reading along the columns would waste most of each cache line.
  [[nodiscard]] bool transposes() const {
    return rows.source_stride != 0 &&
           __builtin_llabs(rows.source_stride) < __builtin_llabs(columns.source_stride);
  }
};

/// Copies of packed arrays to another dtype. None is empty, or writes what another reads.
struct Conversions {
  static constexpr int most = 6;

  struct {
    FloatAddress<const AnyFloat> from;
    FloatAddress<AnyFloat> to;
    std::int64_t size;
  } each[most];
  int count = 0;
};

}  // namespace dlops::numerics
