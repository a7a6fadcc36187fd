#include <hwy/cache_control.h>
#include <cstring>

#include "cpu/embedding/table_rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

/// An output of more, for each thread, would leave the cache before it is read.
constexpr std::int64_t most_cached_floats = 1 << 21;
constexpr std::int64_t line_bytes = line_floats * sizeof(float);
constexpr std::int64_t most_short_bytes = 4 * line_bytes;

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

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(gather_rows);

bool gather(const GatherProblem& problem, core::Workspace workspace) {
  if (workspace.sizing() || problem.width == 0) return true;
  std::atomic<bool> met_bad_id = false;
  DLOPS_DISPATCH(gather_rows)(problem, workspace.stream().threads, met_bad_id);
  return met_bad_id;
}

}  // namespace dlops::cpu
#endif
