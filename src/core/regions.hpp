#pragma once

// What a back end does for a call that is computed twice.

#include <string>

#include "numerics/bits.hpp"

namespace dlops::core {

/// An output's contiguous elements, and room for as many.
struct Region {
  void* data;
  void* stash;
  std::int64_t count;
  /// Named as a Footprint is.
  const char* list;
  const char* field;
  std::int32_t index;
  DType dtype;
  bool updated;   ///< whether the op reads it too
  bool gathered;  ///< whether it is a RowCopy's packed matrix
};

/// Copies between the rows of a table that ids name, and a packed matrix with a row for each id.
struct RowCopy {
  void* table;
  std::int64_t rows, width, row_stride, column_stride;
  const void* ids;  ///< contiguous; a bad one stands for a row of zeros
  bool ids_are_i64;
  std::int64_t count;
  void* packed;
  int element_bytes;
  bool to_table;

  template <class Bits>
  DLOPS_SHARED void copy(std::int64_t position, std::int64_t column) const {
    const std::int64_t id = ids_are_i64 ? static_cast<const std::int64_t*>(ids)[position]
                                        : static_cast<const std::int32_t*>(ids)[position];
    Bits& outside = static_cast<Bits*>(packed)[(position * width) + column];
    if (id < 0 || id >= rows) {
      outside = 0;
      return;
    }
    Bits& inside = static_cast<Bits*>(table)[(id * row_stride) + (column * column_stride)];
    to_table ? inside = outside : outside = inside;
  }
};

enum class RegionStep : std::uint8_t {
  stash,     ///< copies the data to the stash
  exchange,  ///< the same, but an updated region's data also gets the old stash
  compare,   ///< reports a Mismatch
};

struct Mismatch {
  const std::string* call;  ///< op, kernel and device; it is never destroyed
  Region region;
  std::int64_t position;
  std::uint64_t first, second;

  [[noreturn]] void throw_error() const;
};

/// Whether an element differs between the stash and the data. If so, `found` describes that.
template <class Bits>
DLOPS_SHARED bool differs(const Region& region, std::int64_t position, Mismatch& found) {
  const Bits first = numerics::load_bits<Bits>(region.stash, position);
  const Bits second = numerics::load_bits<Bits>(region.data, position);
  const std::uint64_t infinity = numerics::infinity_bits(region.dtype);
  if (numerics::canonical(first, infinity) == numerics::canonical(second, infinity)) return false;
  found = {found.call, region, position, first, second};
  return true;
}

}  // namespace dlops::core
