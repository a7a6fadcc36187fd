#include <hwy/cache_control.h>
#include <cstring>
#include "cpu/embedding/embedding.hpp"

#include "cpu/embedding/held_terms-inl.hpp"
#include "cpu/embedding/reduce_runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

/// What an id out of range reads, in any dtype.
constexpr float zeros[pass_columns] = {};
const Source zero_row{zeros};
/// An output of more, for each thread, would leave the cache before it is read.
constexpr std::int64_t most_cached_floats = 1 << 21;
constexpr std::int64_t line_bytes = line_floats * sizeof(float);
constexpr std::int64_t most_short_bytes = 4 * line_bytes;

struct Row {
  Source data;
  std::int64_t stride;
};

/// The table's rows in the order of the ids, with those that come soon on their way to the cache.
class RowReader {
 public:
  RowReader(const numerics::Lookup& lookup, numerics::Rows<const AnyFloat> weight, Columns columns,
            std::atomic<bool>& met_bad_id)
      : lookup_(lookup),
        weight_(weight),
        columns_(columns),
        ahead_(prefetch_distance(columns.count)),
        met_bad_id_(met_bad_id) {}

  [[nodiscard]] HWY_INLINE Row read(std::int64_t position, std::int64_t id) const {
    const std::int64_t soon = lookup_.ids[std::min(position + ahead_, lookup_.count - 1)];
    if (lookup_.in_range(soon))
      prefetch_row(weight_.at(soon, columns_.first), weight_.column_stride, columns_.count);
    if (lookup_.in_range(id)) return {weight_.at(id, columns_.first), weight_.column_stride};
    met_bad_id_ = true;
    return {zero_row, 0};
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
  std::atomic<bool>& met_bad_id_;
};

/// Finds packed rows for a run of ids. Padding, too, reads zeros.
class RowFinder {
 public:
  static constexpr int most_rows = numerics::row_fan_in + HeldTerms::ahead;

  RowFinder(const numerics::Lookup& lookup, numerics::Rows<const AnyFloat> weight, int width,
            std::atomic<bool>& met_bad_id)
      : lookup_(lookup),
        weight_(weight),
        is_far_(lookup.table_rows * width * weight.data.element_bytes() > cached_table_bytes),
        met_bad_id_(met_bad_id) {}

  /// Whether the table is too large for the cache.
  [[nodiscard]] bool is_far() const { return is_far_; }

  /// From a far table it also finds `HeldTerms::ahead` more, to prefetch.
  HWY_INLINE void find(std::int64_t begin, int count, Columns columns, const void** rows) const {
    const int wanted = count + (is_far_ ? HeldTerms::ahead : 0);
    const auto known = static_cast<int>(std::min<std::int64_t>(wanted, lookup_.count - begin));
    std::int64_t buffer[most_rows];
    const std::int64_t* const ids = integers_at(lookup_.ids, begin, known, buffer);
    const Source table = weight_.at(0, columns.first);
    const auto start = reinterpret_cast<std::uint64_t>(table.raw);
    const auto none = reinterpret_cast<std::uint64_t>(zeros);
    const std::uint64_t pitch = weight_.row_stride * table.element_bytes();
    const std::uint64_t table_rows = lookup_.table_rows;
    const std::uint64_t padding = lookup_.padding;
    std::uint64_t signs = 0;
    for (int i = 0; i < known; ++i) {  // in integers, so that it vectorises
      const std::uint64_t id = ids[i];
      const std::uint64_t address = start + (id * pitch);
      const bool is_term = (id < table_rows) & (id != padding);
      rows[i] = reinterpret_cast<const void*>(is_term ? address : none);  // NOLINT(*-int-to-ptr)
      signs |= id | (table_rows - 1 - id);
    }
    if (signs >> 63 != 0) met_bad_id_ = true;
    std::fill(rows + known, rows + wanted, zeros);
  }

 private:
  static constexpr std::int64_t cached_table_bytes = 1 << 21;

  numerics::Lookup lookup_;
  numerics::Rows<const AnyFloat> weight_;
  bool is_far_;
  std::atomic<bool>& met_bad_id_;
};

/// Copies each row a line at a time, and the rest in two moves that may overlap. That costs less
/// than a call.
template <int Move = line_bytes / 2>
HWY_INLINE void copy_short_rows(const void* const* rows, int count, std::int64_t bytes,
                                std::byte* to, std::int64_t pitch) {
  const std::int64_t rest = bytes % line_bytes;
  if constexpr (Move > 2) {
    if (rest < Move) return copy_short_rows<Move / 2>(rows, count, bytes, to, pitch);
  }
  for (int i = 0; i < count; ++i, to += pitch) {
    const auto* const from = static_cast<const std::byte*>(rows[i]);
    // With a bound, the loop is unrolled and does not become a call.
    for (int done = 0; done < most_short_bytes && done < bytes - rest; done += line_bytes)
      std::memcpy(to + done, from + done, line_bytes);
    if (rest > Move) std::memcpy(to + bytes - rest, from + bytes - rest, Move);
    if (rest > 0) std::memcpy(to + bytes - Move, from + bytes - Move, Move);
  }
}

HWY_INLINE void copy_long_row(const void* from, std::byte* to, std::int64_t bytes, bool streams) {
  if (from == zeros) {
    std::memset(to, 0, bytes);
  } else if (streams && reinterpret_cast<std::uintptr_t>(to) % line_bytes == 0) {
    // Whole cache lines are written without being read first.
    for (std::int64_t i = 0; i < bytes / 4; i += lanes)
      hn::Stream(hn::LoadU(tag, static_cast<const float*>(from) + i), tag,
                 reinterpret_cast<float*>(to) + i);
  } else {
    std::memcpy(to, from, bytes);
  }
}

/// For packed rows that keep their dtype.
void copy_rows(const GatherProblem& problem, const RowFinder& finder, std::int64_t begin,
               std::int64_t end, bool streams) {
  const numerics::AxisMap& map = problem.y.map;
  const std::int64_t bytes = problem.width * problem.y.data.element_bytes();
  const std::int64_t pitch = map.stride() * problem.y.data.element_bytes();
  const std::int64_t batch = std::clamp<std::int64_t>(4096 / bytes, 4, numerics::row_fan_in);
  while (begin < end) {
    auto count = static_cast<int>(std::min(batch, end - begin));
    if (!map.is_even(begin, count)) count = static_cast<int>(map.sizes[0] - (begin % map.sizes[0]));
    const void* rows[RowFinder::most_rows];
    finder.find(begin, count, {0, problem.width}, rows);
    for (int i = 0; finder.is_far() && i < count; ++i)
      prefetch_row({rows[i + prefetch_distance(problem.width)], problem.y.data.dtype}, 1,
                   problem.width);
    auto* const to = problem.y.at(begin, 0).as<std::byte>();
    if (bytes <= most_short_bytes && !streams) {
      copy_short_rows(rows, count, bytes, to, pitch);
    } else {
      for (int i = 0; i < count; ++i) copy_long_row(rows[i], to + (i * pitch), bytes, streams);
    }
    begin += count;
  }
  if (streams) hwy::FlushStream();
}

void gather_rows(const GatherProblem& problem, int threads, std::atomic<bool>& met_bad_id) {
  const numerics::BatchRows<AnyFloat>& y = problem.y;
  const bool copies =
      problem.weight.data.dtype == y.data.dtype &&
      (problem.width == 1 || (problem.weight.column_stride == 1 && y.column_stride == 1));
  const bool streams = y.data.is_f32() && problem.width % line_floats == 0 &&
                       problem.lookup.count * problem.width / threads > most_cached_floats;
  const RowFinder finder(problem.lookup, problem.weight, problem.width, met_bad_id);
  const RowReader reader(problem.lookup, problem.weight, {0, problem.width}, met_bad_id);
  const Convert convert_row = converter();
  parallel_ranges(threads, problem.lookup.count, grain_for(problem.width),
                  [&](std::int64_t begin, std::int64_t end) {
                    if (copies) return copy_rows(problem, finder, begin, end, streams);
                    reader.for_each_member(begin, end, [&](std::int64_t position, Row row) {
                      convert_row(row.data, row.stride, y.at(position, 0), y.column_stride,
                                  problem.width);
                    });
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

template <class State, class Chain, class Emit, class Direct>
void for_each_bag(const BagProblem& problem, core::Workspace workspace, Chain chain, Emit emit,
                  Direct direct, bool is_direct) {
  auto* const partials = take_partials<State>(problem.lookup.count, workspace);
  if (workspace.sizing()) return;
  reduce_runs(
      problem.bags.count, [&](std::int64_t bag) { return problem.bags.begin(bag); }, chain, emit,
      direct, is_direct, partials, problem.width, workspace.stream().threads);
}

bool has_packed_rows(const BagProblem& problem) {
  return problem.weight.column_stride == 1 || problem.width == 1;
}

HWY_NOINLINE void hold(HeldTerms& held, const BagProblem& problem, const RowFinder& finder,
                       std::int64_t begin, std::int64_t end, Columns columns) {
  const auto count = static_cast<int>(end - begin);
  held.dtype = problem.weight.data.dtype;
  held.columns = columns.count;
  held.prefetches = finder.is_far();
  finder.find(begin, count, columns, held.rows);
  std::ranges::fill(held.factors, 1.0F);
  for (int i = 0; problem.bags.weights.data != nullptr && i < count; ++i) {
    // Padding's weight may be infinite.
    if (held.rows[i] != zeros || !problem.lookup.is_padding(problem.lookup.ids[begin + i]))
      held.factors[i] = problem.bags.weights[begin + i];
  }
}

void sum_bags(const BagProblem& problem, core::Workspace workspace, std::atomic<bool>& met_bad_id) {
  const Bags& bags = problem.bags;
  const RowFinder finder(problem.lookup, problem.weight, problem.width, met_bad_id);
  const bool is_packed = has_packed_rows(problem);
  const auto chain = [&](Sums& sums, std::int64_t begin, std::int64_t end, Columns columns) {
    if (is_packed) {
      HeldTerms held;  // NOLINT(*-member-init): `hold` sets it
      hold(held, problem, finder, begin, end, columns);
      return held.sum(0, end - begin, 1.0F, sums.at);
    }
    bool first = true;
    RowReader(problem.lookup, problem.weight, columns, met_bad_id)
        .for_each_member(begin, end, [&](std::int64_t position, Row row) {
          sums.add(std::exchange(first, false), bags.weight(position), row.data, row.stride,
                   columns.count);
        });
    if (first) sums.clear(columns.count);
  };
  const auto divisor = [&](std::int64_t begin, std::int64_t end) {
    if (bags.mode != BagMode::mean) return 1.0F;
    return static_cast<float>(std::max<std::int64_t>(count_members(problem.lookup, begin, end), 1));
  };
  const auto emit = [&](std::int64_t bag, Sums& sums, Columns columns) {
    sums.finish(divisor(bags.begin(bag), bags.begin(bag + 1)), columns.count);
    convert(sums.at, 1, problem.y.at(bag, columns.first), problem.y.column_stride, columns.count);
  };
  const bool in_place = problem.y.data.is_f32() && problem.y.column_stride == 1;
  const Convert convert_row = converter();
  const auto direct = [&](const ShortRuns& runs, Columns columns) {
    const std::int64_t begin = runs.bounds[0];
    HeldTerms held;  // NOLINT(*-member-init): `hold` sets it
    hold(held, problem, finder, begin, runs.bounds[runs.count], columns);
    for (int i = 0; i < runs.count; ++i) {
      const Destination y = problem.y.at(runs.first + i, columns.first);
      alignas(64) float sums[pass_columns];
      held.sum(runs.bounds[i] - begin, runs.bounds[i + 1] - begin,
               divisor(runs.bounds[i], runs.bounds[i + 1]), in_place ? y.as() : sums);
      if (!in_place) convert_row(sums, 1, y, problem.y.column_stride, columns.count);
    }
  };
  for_each_bag<Sums>(problem, workspace, chain, emit, direct, is_packed);
}

void max_bags(const BagProblem& problem, core::Workspace workspace, std::atomic<bool>& met_bad_id) {
  const auto chain = [&](Maxima& maxima, std::int64_t begin, std::int64_t end, Columns columns) {
    std::fill_n(maxima.values, columns.count, 0.0F);
    std::fill_n(maxima.positions, columns.count, -1);
    RowReader(problem.lookup, problem.weight, columns, met_bad_id)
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
    if (problem.max_positions.data == nullptr) return;
    std::int32_t* const to = problem.max_positions.at(bag, columns.first);
    const std::int64_t stride = problem.max_positions.column_stride;
    for_each_column(stride == 1, columns.count, [=, &maxima](int column, auto step) {
      to[step(stride)] = maxima.positions[column];
    });
  };
  // A few columns are taken one at a time, in registers.
  const RowFinder finder(problem.lookup, problem.weight, problem.width, met_bad_id);
  const bool is_direct = problem.width <= 4 && problem.lookup.padding < 0 &&
                         problem.weight.data.is_f32() && has_packed_rows(problem);
  const auto direct = [&](const ShortRuns& runs, Columns columns) {
    const std::int64_t begin = runs.bounds[0];
    const void* rows[RowFinder::most_rows];
    finder.find(begin, static_cast<int>(runs.bounds[runs.count] - begin), columns, rows);
    const auto y = problem.y;
    const auto winners = problem.max_positions;
    for (int column = 0; column < columns.count; ++column) {
      const auto value_at = [&](std::int64_t position) {
        return static_cast<const float*>(rows[position - begin])[column];
      };
      for (int i = 0; i < runs.count; ++i) {
        auto winner = static_cast<std::int32_t>(runs.bounds[i]);
        float best = value_at(winner);
        for (std::int32_t position = winner + 1; position < runs.bounds[i + 1]; ++position) {
          const bool replaces = numerics::replaces_maximum(best, 0, value_at(position));
          best = replaces ? value_at(position) : best;
          winner = replaces ? position : winner;
        }
        numerics::store(y.at(runs.first + i, column), best);
        if (winners.data != nullptr) *winners.at(runs.first + i, column) = winner;
      }
    }
  };
  for_each_bag<Maxima>(problem, workspace, chain, emit, direct, is_direct);
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(gather_rows);
HWY_EXPORT(sum_bags);
HWY_EXPORT(max_bags);

bool gather(const GatherProblem& problem, core::Workspace workspace) {
  if (workspace.sizing() || problem.width == 0) return true;
  std::atomic<bool> met_bad_id = false;
  DLOPS_DISPATCH(gather_rows)(problem, workspace.stream().threads, met_bad_id);
  return met_bad_id;
}

bool reduce_bags(const BagProblem& problem, core::Workspace workspace) {
  const bool is_max = problem.bags.mode == BagMode::max;
  std::atomic<bool> met_bad_id = false;
  (is_max ? DLOPS_DISPATCH(max_bags) : DLOPS_DISPATCH(sum_bags))(problem, workspace, met_bad_id);
  return met_bad_id || problem.width == 0;
}

}  // namespace dlops::cpu
#endif
