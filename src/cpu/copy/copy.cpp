#include <cstring>

#include "core/lowering/copy.hpp"
#include "cpu/floats.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"

namespace dlops::cpu {

namespace {

using numerics::ceil_div;
using numerics::CopyProblem;

// memcpy of a fixed size is one move, and is right whatever type the bytes really have.

/// For a few cache lines, moves of 16 bytes are quicker than a call. The last may overlap.
template <class T>
DLOPS_SHARED void copy_packed(const T* source, T* destination, std::int64_t count) {
  constexpr std::int64_t part = 16 / sizeof(T);
  constexpr std::int64_t most = 12 * part;
  if (count < part || count > most) {
    std::memcpy(destination, source, count * sizeof(T));
    return;
  }
  // With a bound, the loop is unrolled and does not become a call.
  for (std::int64_t done = 0; done < most && done < count - part; done += part)
    std::memcpy(destination + done, source + done, 16);
  std::memcpy(destination + count - part, source + count - part, 16);
}

template <class T>
void fill_run(T value, T* destination, std::int64_t step, std::int64_t count) {
  // This file has no wide vectors and memcpy has, so a packed run is copies of its head.
  const std::int64_t head = step == 1 ? std::min<std::int64_t>(count, 8192 / sizeof(T)) : count;
  for (std::int64_t i = 0; i < head; ++i) std::memcpy(destination + (i * step), &value, sizeof(T));
  for (std::int64_t done = head; done < count; done += head)
    std::memcpy(destination + done, destination, std::min(head, count - done) * sizeof(T));
}

/// The hardware does not foresee the short parts of rows that a transposing tile writes.
DLOPS_SHARED void prefetch_part(const CopyProblem& problem, std::int64_t to, std::int64_t count) {
  const auto* const start = static_cast<const std::byte*>(problem.destination);
  for (const std::int64_t column : {std::int64_t{0}, count / 2, count - 1}) {
    const std::int64_t offset = to + (column * problem.columns.destination_stride);
    __builtin_prefetch(start + (offset * problem.element_bytes), 1);
  }
}

/// `shared_run(from, to, count)` takes a part of a row, given its offsets.
template <class Run>
void copy_tiles(const CopyProblem& problem, int threads, const Run& shared_run) {
  // A transposing tile is narrow, so that the source's lines stay cached from row to row.
  const std::int64_t width =
      std::min(problem.columns.size, problem.transposes() ? 16 : task_elements);
  const std::int64_t height = std::min(problem.rows.size, grain_for(width));
  const std::int64_t across = ceil_div(problem.columns.size, width);
  const std::int64_t per_plane = across * ceil_div(problem.rows.size, height);
  const bool prefetches = problem.transposes() && across > 1;
  constexpr std::int64_t rows_ahead = 8;
  const bool is_shared =
      problem.planes * problem.rows.size * problem.columns.size > 4 * task_elements;
  parallel_ranges(
      is_shared ? threads : 1, problem.planes * per_plane, grain_for(width * height),
      [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t tile = begin; tile < end; ++tile) {
          const auto [from, to] = problem.plane_offsets(tile / per_plane);
          const std::int64_t top = tile % per_plane / across * height;
          const std::int64_t left = tile % across * width;
          const std::int64_t count = std::min(width, problem.columns.size - left);
          const std::int64_t first_from = from + (left * problem.columns.source_stride);
          const std::int64_t first_to = to + (left * problem.columns.destination_stride);
          // Copies, which the stores cannot alias.
          const numerics::CopyAxis rows = problem.rows;
          const Run run = shared_run;
          const std::int64_t bottom = std::min(rows.size, top + height);
          const std::int64_t prefetched = prefetches ? rows.size - rows_ahead : 0;
          for (std::int64_t row = top; row < bottom; ++row) {
            if (row < prefetched)
              prefetch_part(problem, first_to + ((row + rows_ahead) * rows.destination_stride),
                            count);
            run(first_from + (row * rows.source_stride), first_to + (row * rows.destination_stride),
                count);
          }
        }
      });
}

void copy_bits(const CopyProblem& problem, int threads) {
  core::with_element_type(problem.element_bytes, [&]<class T>(T) {
    const auto* const source = static_cast<const T*>(problem.source);
    auto* const destination = static_cast<T*>(problem.destination);
    const std::int64_t from_step = problem.columns.source_stride;
    const std::int64_t to_step = problem.columns.destination_stride;
    if (source == nullptr) {
      const auto value = static_cast<T>(problem.fill_bits);
      copy_tiles(problem, threads, [=](std::int64_t, std::int64_t to, std::int64_t count) {
        fill_run(value, destination + to, to_step, count);
      });
    } else if (problem.has_packed_rows()) {
      copy_tiles(problem, threads, [=](std::int64_t from, std::int64_t to, std::int64_t count) {
        copy_packed(source + from, destination + to, count);
      });
    } else {
      copy_tiles(problem, threads, [=](std::int64_t from, std::int64_t to, std::int64_t count) {
#pragma GCC unroll 4
        for (std::int64_t i = 0; i < count; ++i)
          std::memcpy(destination + to + (i * to_step), source + from + (i * from_step), sizeof(T));
      });
    }
  });
}

}  // namespace

void copy(const Copy& op, int threads) {
  const CopyProblem problem = core::problem_of(op);
  if (op.source.dtype() == op.destination.dtype()) return copy_bits(problem, threads);
  const Source source{problem.source, op.source.dtype()};
  const Destination destination{problem.destination, op.destination.dtype()};
  const Convert convert_run = converter();
  copy_tiles(problem, threads, [&](std::int64_t from, std::int64_t to, std::int64_t count) {
    convert_run(source + from, problem.columns.source_stride, destination + to,
                problem.columns.destination_stride, count);
  });
}

void list_copy_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<Copy>("cpu.tiled", DeviceKind::cpu,
                                               [](const Copy& op, core::Workspace workspace) {
                                                 if (!workspace.sizing())
                                                   copy(op, workspace.stream().threads);
                                               }));
  kernels.emplace_back(core::make_kernel<Fill>(
      "cpu.tiled", DeviceKind::cpu, [](const Fill& op, core::Workspace workspace) {
        if (!workspace.sizing()) copy_bits(core::problem_of(op), workspace.stream().threads);
      }));
}

}  // namespace dlops::cpu
