#pragma once

#include <cstring>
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

/// These two and `scatter` return whether an id may be out of range. The caller then finds it.
bool gather(const GatherProblem& problem, core::Workspace workspace);
bool reduce_bags(const BagProblem& problem, core::Workspace workspace);
void renorm(const RenormProblem& problem, core::Workspace workspace);
void sample_weight_gradient(const TableGradientProblem& problem, core::Workspace workspace);
/// With `has_bad_id`, an update is skipped.
void table_gradient(const TableGradientProblem& problem, bool has_bad_id,
                    core::Workspace workspace);

/// `table_gradient` without the sort, for a problem that it does not refuse.
bool scatter(const TableGradientProblem& problem, core::Workspace workspace);
std::string_view scatter_refusal(const TableGradientProblem& problem, int threads);

inline bool only_overwrites_dense(const TableGradientProblem& problem) {
  return problem.dense.wanted && !problem.dense.accumulate && problem.sparse.count == nullptr &&
         !problem.update.wanted;
}

void copy_integers(const numerics::Integers& from, std::int64_t first, int count, std::int64_t* to);

/// Or null.
DLOPS_SHARED const std::int64_t* if_packed_i64(const numerics::Integers& values) {
  const bool is_packed = values.wide && values.map.inner_axes == 0 && values.map.outer_stride == 1;
  return is_packed ? static_cast<const std::int64_t*>(values.data) : nullptr;
}

/// A run where it lies if it is packed i64, and otherwise in `buffer`.
DLOPS_SHARED const std::int64_t* integers_at(const numerics::Integers& from, std::int64_t first,
                                             int count, std::int64_t* buffer) {
  if (const std::int64_t* const packed = if_packed_i64(from)) return packed + first;
  copy_integers(from, first, count, buffer);
  return buffer;
}

/// `Bags::begin`, in one load if the offsets are packed i64.
class BagStarts {
 public:
  explicit BagStarts(const Bags& bags)
      : bags_(bags),
        packed_(if_packed_i64(bags.offsets)),
        packed_count_(packed_ == nullptr ? 0 : bags.offset_count) {}

  DLOPS_SHARED std::int64_t operator()(std::int64_t bag) const {
    return bag < packed_count_ ? packed_[bag] : bags_.begin(bag);
  }

 private:
  const Bags& bags_;
  const std::int64_t* packed_;
  std::int64_t packed_count_;
};

inline void zero_rows(const numerics::Rows<AnyFloat>& table, int width, std::int64_t begin,
                      std::int64_t end) {
  const std::int64_t together = table.row_stride == width ? end - begin : 1;
  for (; (table.column_stride == 1 || width == 1) && begin < end; begin += together)
    std::memset(table.at(begin, 0).raw, 0, together * width * table.data.element_bytes());
  for (; begin < end; ++begin) {
    for (int column = 0; column < width; ++column) numerics::store(table.at(begin, column), 0);
  }
}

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
