#pragma once

#include <optional>

#include "core/lowering/embedding.hpp"
#include "cpu/floats.hpp"

namespace dlops::cpu {

using numerics::AnyFloat;
using numerics::BagProblem;
using numerics::Bags;
using numerics::GatherProblem;
using numerics::RenormProblem;
using numerics::RowState;
using numerics::TableGradientProblem;

void gather(const GatherProblem& problem, core::Workspace workspace);
void reduce_bags(const BagProblem& problem, core::Workspace workspace);
void renorm(const RenormProblem& problem, core::Workspace workspace);
void sample_weight_gradient(const TableGradientProblem& problem, core::Workspace workspace);
/// With `has_bad_id`, an update is skipped.
void table_gradient(const TableGradientProblem& problem, bool has_bad_id,
                    core::Workspace workspace);

/// A bag's ids other than padding.
inline std::int64_t count_members(const numerics::Lookup& lookup, std::int64_t begin,
                                  std::int64_t end) {
  std::int64_t members = end - begin;
  if (lookup.padding < 0) return members;
  for (; begin < end; ++begin) members -= lookup.ids[begin] == lookup.padding ? 1 : 0;
  return members;
}

/// Asks for the start of a row that is read soon. The hardware follows the rest of a long one.
DLOPS_SHARED void prefetch_row(Source row, std::int64_t column_stride, int columns) {
  constexpr int line = 64;
  const std::int64_t reach =
      column_stride == 1 ? std::min<std::int64_t>(columns * row.element_bytes(), 8 * line) : 1;
  for (int byte = 0; byte < reach; byte += line) __builtin_prefetch(row.as<char>() + byte);
  __builtin_prefetch(row.as<char>() + reach - 1);
}

/// How many terms ahead that is done.
inline int prefetch_distance(int columns) { return columns <= 32 ? 16 : (columns <= 256 ? 8 : 2); }

}  // namespace dlops::cpu
