#pragma once

#include <cstdint>
#include <string_view>

namespace dlops::core {

/// What an op's indices are called in its errors. Kernels refer to these constants by address.
struct IndexNames {
  std::string_view op, argument, unit;
};

struct BadIndex {
  enum class Kind : std::uint8_t {
    index,         ///< outside [0, limit)
    offset,        ///< a bag's, out of order or past `limit` ids
    length,        ///< a sequence's, outside [0, limit]
    total_length,  ///< a sequence's, with which the sum of the lengths passes `limit`
  };

  const IndexNames* names;
  std::int64_t position;
  std::int64_t value;
  std::int64_t limit;
  Kind kind = Kind::index;
  std::int64_t previous_offset = 0;

  [[noreturn]] void throw_error() const;
};

}  // namespace dlops::core
