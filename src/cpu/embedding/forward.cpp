#include <hwy/cache_control.h>
#include <cstring>
#include "cpu/embedding/embedding.hpp"

#include "cpu/embedding/reduce_runs-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

/// What an id out of range reads, in any dtype.
constexpr float zeros[pass_columns] = {};
const Source zero_row{zeros};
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
    if (!lookup_.in_range(id)) return {zero_row, 0};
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

/// Up to 64 bytes in two moves that may overlap, which costs less than a call or a loop.
template <int Move = 32>
HWY_INLINE void copy_few_bytes(const std::byte* from, std::byte* to, int bytes) {
  if constexpr (Move > 2) {
    if (bytes < Move) return copy_few_bytes<Move / 2>(from, to, bytes);
  }
  std::memcpy(to, from, Move);
  std::memcpy(to + bytes - Move, from + bytes - Move, Move);
}

/// For packed rows that keep their dtype, and are too short to wait for anything but the loop.
void gather_short_rows(const GatherProblem& given, std::int64_t begin, std::int64_t end) {
  const GatherProblem problem = given;  // a copy, which the stores cannot alias
  const numerics::Lookup& lookup = problem.lookup;
  const auto bytes = static_cast<int>(problem.width * problem.y.data.element_bytes());
  const auto row_at = [&](std::int64_t position) {
    const std::int64_t id = lookup.ids[position];
    return lookup.in_range(id) ? problem.weight.at(id, 0).as<std::byte>()
                               : zero_row.as<std::byte>();
  };
  constexpr int batch = 32;  // of rows on their way to the cache
  for (; begin < end; begin += batch) {
    const auto count = static_cast<int>(std::min<std::int64_t>(batch, end - begin));
    const std::byte* rows[batch];
    for (int i = 0; i < count; ++i) __builtin_prefetch(rows[i] = row_at(begin + i));
    for (int i = 0; i < count; ++i) {
      std::byte* const to = problem.y.at(begin + i, 0).as<std::byte>();
      int done = 0;
      for (; bytes - done > 64; done += 64) std::memcpy(to + done, rows[i] + done, 64);
      copy_few_bytes(rows[i] + done, to + done, bytes - done);
    }
  }
}

void gather_rows(const GatherProblem& problem, int threads) {
  if (problem.weight.data.dtype == problem.y.data.dtype && problem.weight.column_stride == 1 &&
      problem.y.column_stride == 1 && problem.width * problem.y.data.element_bytes() < 256) {
    return parallel_ranges(
        threads, problem.lookup.count, grain_for(problem.width),
        [&](std::int64_t begin, std::int64_t end) { gather_short_rows(problem, begin, end); });
  }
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

/// A chain's packed rows. Its sums stay in registers, a few vectors of columns at a time.
struct HeldChain {
  using Lanes = hn::ScalableTag<float>;
  static constexpr int lanes = static_cast<int>(hn::MaxLanes(Lanes{}));

  static bool suits(const BagProblem& problem, Columns columns) {
    return HWY_NATIVE_FMA && problem.weight.column_stride == 1 && columns.count >= lanes;
  }

  HWY_INLINE HeldChain(const BagProblem& problem, std::int64_t begin, std::int64_t end,
                       Columns columns) {
    const numerics::Lookup lookup = problem.lookup;
    const auto weight = problem.weight;
    const bool is_cached = lookup.table_rows * problem.width <= most_cached_floats / 4;
    int members = 0;
    for (; begin < end; ++begin) {
      const std::int64_t id = lookup.ids[begin];
      if (lookup.is_padding(id)) continue;
      const Source row = lookup.in_range(id) ? weight.at(id, columns.first) : zero_row;
      if (!is_cached) prefetch_row(row, 1, columns.count);
      rows[members] = row.raw;
      factors[members++] = problem.bags.weight(begin);
    }
    count = members;
  }

  template <class Stored>
  HWY_INLINE void sum(int columns, float* sums) const {
    constexpr int vectors = 4;
    for (int first = 0; first < columns; first += vectors * lanes) {
      // Those that would pass the end take the last columns again.
      int starts[vectors];
      hn::Vec<Lanes> held[vectors];
      for (int i = 0; i < vectors; ++i) {
        starts[i] = std::min(first + (i * lanes), columns - lanes);
        held[i] = hn::Zero(Lanes{});
      }
      for (int term = 0; term < count; ++term) {
        const auto factor = hn::Set(Lanes{}, factors[term]);
        const auto* const row = static_cast<const Stored*>(rows[term]);
        for (int i = 0; i < vectors; ++i)
          held[i] = hn::MulAdd(factor, load_floats(Lanes{}, row + starts[i]), held[i]);
      }
      for (int i = 0; i < vectors; ++i) hn::StoreU(held[i], Lanes{}, sums + starts[i]);
    }
  }

  const void* rows[numerics::row_fan_in];
  float factors[numerics::row_fan_in];
  int count = 0;
};

void sum_bags(const BagProblem& problem, core::Workspace workspace) {
  const Bags& bags = problem.bags;
  const auto chain = [&](Sums& sums, std::int64_t begin, std::int64_t end, Columns columns) {
    if (HeldChain::suits(problem, columns)) {
      const HeldChain held(problem, begin, end, columns);
      return numerics::with_float_type(problem.weight.data.dtype, [&](auto zero) {
        held.sum<decltype(zero)>(columns.count, sums.at);
      });
    }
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
