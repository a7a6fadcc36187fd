#include <fmt/core.h>

#include "core/bad_index.hpp"
#include "dlops/core/error.hpp"

namespace dlops::core {

void BadIndex::throw_error() const {
  if (kind == Kind::index)
    throw IndexError(names->op, names->argument, position, value, limit, names->unit);
  if (kind == Kind::length) {
    throw InvalidArgument(
        fmt::format("{}: {} holds {} at position {}, but must be from 0 to the {} {}", names->op,
                    names->argument, value, position, limit, names->unit));
  }
  if (kind == Kind::total_length) {
    throw InvalidArgument(fmt::format(
        "{}: {} holds {} at position {}, with which the sum passes the max_total_length of {}",
        names->op, names->argument, value, position, limit));
  }
  std::string problem = fmt::format("the offset before it is {}", previous_offset);
  if (value > limit) problem = fmt::format("there are {} ids", limit);
  if (position == 0) problem = "the first bag must start at 0";
  throw InvalidArgument(fmt::format("{}: offsets holds {} at position {}, but {}", names->op, value,
                                    position, problem));
}

}  // namespace dlops::core
