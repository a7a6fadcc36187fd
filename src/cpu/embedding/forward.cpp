#include <hwy/cache_control.h>
#include "cpu/embedding/embedding.hpp"

#include "cpu/embedding/reduce_runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

/// What an id out of range reads, with a stride of 0.
constexpr float zero = 0;
/// An output of more, for each thread, would leave the cache before it is read.
constexpr std::int64_t most_cached_floats = 1 << 21;

struct Row {
  Source data;
  std::int64_t stride;
};

/// The table's rows in the order of the ids, with those that come soon on their way to the cache.
class RowReader {
 public:
  RowReader(const numerics::Lookup& lookup, numerics::Rows<const AnyFloat> weight, Columns columns)
      : lookup_(lookup),
        weight_(weight),
        columns_(columns),
        ahead_(prefetch_distance(columns.count)) {}

  [[nodiscard]] HWY_INLINE Row read(std::int64_t position, std::int64_t id) const {
    const std::int64_t soon = lookup_.ids[std::min(position + ahead_, lookup_.count - 1)];
    if (lookup_.in_range(soon))
      prefetch_row(weight_.at(soon, columns_.first), weight_.column_stride, columns_.count);
    if (!lookup_.in_range(id)) return {&zero, 0};
    return {weight_.at(id, columns_.first), weight_.column_stride};
  }

  /// Calls `body(position, row)` for the members in [begin, end).
  template <class Body>
  HWY_INLINE void for_each_member(std::int64_t begin, std::int64_t end, const Body& body) const {
    for (; begin < end; ++begin) {
      const std::int64_t id = lookup_.ids[begin];
      if (!lookup_.is_padding(id)) body(begin, read(begin, id));
    }
  }

 private:
  const numerics::Lookup& lookup_;
  numerics::Rows<const AnyFloat> weight_;
  Columns columns_;
  int ahead_;
};

template <class T>
HWY_INLINE void copy_row(const T* from, std::int64_t from_stride, T* to, std::int64_t to_stride,
                         int columns) {
  for_each_column(from_stride == 1 && to_stride == 1, columns,
                  [=](int, auto step) { to[step(to_stride)] = from[step(from_stride)]; });
}

/// Writes whole cache lines without reading them first.
HWY_INLINE void stream_row(const float* from, float* to, int columns) {
  const hn::CappedTag<float, line_floats> tag;
  for (int column = 0; column < columns; column += static_cast<int>(hn::Lanes(tag)))
    hn::Stream(hn::LoadU(tag, from + column), tag, to + column);
}

void gather_rows(const GatherProblem& problem, int threads) {
  const RowReader reader(problem.lookup, problem.weight, {0, problem.width});
  const bool is_f32 = problem.weight.data.is_f32() && problem.y.data.is_f32();
  const Convert convert_row = converter();
  const bool streams = is_f32 && problem.y.column_stride == 1 && problem.width % line_floats == 0 &&
                       problem.lookup.count * problem.width / threads > most_cached_floats;
  parallel_ranges(
      threads, problem.lookup.count, grain_for(problem.width),
      [&](std::int64_t begin, std::int64_t end) {
        reader.for_each_member(begin, end, [&](std::int64_t position, Row row) {
          const Destination to = problem.y.at(position, 0);
          if (streams && row.stride == 1 &&
              reinterpret_cast<std::uintptr_t>(to.raw) % (line_floats * sizeof(float)) == 0) {
            stream_row(row.data.as(), to.as(), problem.width);
          } else if (is_f32) {
            copy_row(row.data.as(), row.stride, to.as(), problem.y.column_stride, problem.width);
          } else {
            convert_row(row.data, row.stride, to, problem.y.column_stride, problem.width);
          }
        });
        if (streams) hwy::FlushStream();
      });
}

struct Maxima {
  alignas(64) float values[pass_columns];
  std::int32_t positions[pass_columns];

  HWY_INLINE void offer(int column, float value, std::int32_t position) {
    const bool replaces = numerics::replaces_maximum(values[column], positions[column], value);
    values[column] = replaces ? value : values[column];
    positions[column] = replaces ? position : positions[column];
  }

  HWY_INLINE void merge(const Maxima& later, int columns) {
    if (later.positions[0] < 0) return;
#pragma omp simd
    for (int column = 0; column < columns; ++column)
      offer(column, later.values[column], later.positions[column]);
  }
};

template <class State, class Chain, class Emit>
void for_each_bag(const BagProblem& problem, core::Workspace workspace, Chain chain, Emit emit) {
  auto* const partials = take_partials<State>(problem.lookup.count, workspace);
  if (workspace.sizing()) return;
  reduce_runs(
      problem.bags.count, [&](std::int64_t bag) { return problem.bags.begin(bag); }, chain, emit,
      partials, problem.width, workspace.stream().threads);
}

void sum_bags(const BagProblem& problem, core::Workspace workspace) {
  const Bags& bags = problem.bags;
  const auto chain = [&](Sums& sums, std::int64_t begin, std::int64_t end, Columns columns) {
    bool first = true;
    RowReader(problem.lookup, problem.weight, columns)
        .for_each_member(begin, end, [&](std::int64_t position, Row row) {
          sums.add(std::exchange(first, false), bags.weight(position), row.data, row.stride,
                   columns.count);
        });
    if (first) sums.clear(columns.count);
  };
  const auto emit = [&](std::int64_t bag, Sums& sums, Columns columns) {
    const std::int64_t members =
        bags.mode == BagMode::mean
            ? count_members(problem.lookup, bags.begin(bag), bags.begin(bag + 1))
            : 1;
    sums.finish(static_cast<float>(std::max<std::int64_t>(members, 1)), columns.count);
    convert(sums.at, 1, problem.y.at(bag, columns.first), problem.y.column_stride, columns.count);
  };
  for_each_bag<Sums>(problem, workspace, chain, emit);
}

void max_bags(const BagProblem& problem, core::Workspace workspace) {
  const auto chain = [&](Maxima& maxima, std::int64_t begin, std::int64_t end, Columns columns) {
    std::fill_n(maxima.values, columns.count, 0.0F);
    std::fill_n(maxima.positions, columns.count, -1);
    RowReader(problem.lookup, problem.weight, columns)
        .for_each_member(begin, end, [&](std::int64_t position, Row member) {
          alignas(64) float widened[pass_columns];
          const FloatRun row = floats_of(member.data, member.stride, columns.count, widened);
          for_each_column(row.stride == 1, columns.count,
                          [&maxima, row, position](int column, auto step) {
                            maxima.offer(column, row.data[step(row.stride)],
                                         static_cast<std::int32_t>(position));
                          });
        });
  };
  const auto emit = [&](std::int64_t bag, const Maxima& maxima, Columns columns) {
    convert(maxima.values, 1, problem.y.at(bag, columns.first), problem.y.column_stride,
            columns.count);
    if (const auto& to = problem.max_positions; to.data != nullptr)
      copy_row(maxima.positions, 1, to.at(bag, columns.first), to.column_stride, columns.count);
  };
  for_each_bag<Maxima>(problem, workspace, chain, emit);
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(gather_rows);
HWY_EXPORT(sum_bags);
HWY_EXPORT(max_bags);

void gather(const GatherProblem& problem, core::Workspace workspace) {
  if (workspace.sizing() || problem.width == 0) return;
  DLOPS_DISPATCH(gather_rows)(problem, workspace.stream().threads);
}

void reduce_bags(const BagProblem& problem, core::Workspace workspace) {
  const bool is_max = problem.bags.mode == BagMode::max;
  (is_max ? DLOPS_DISPATCH(max_bags) : DLOPS_DISPATCH(sum_bags))(problem, workspace);
}

}  // namespace dlops::cpu
#endif
