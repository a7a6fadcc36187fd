#include <bit>

#include "core/lowering/copy.hpp"
#include "cuda/kernels.hpp"
#include "cuda/quad_pair.cuh"

namespace dlops::cuda {

namespace {

using numerics::ceil_div;
using numerics::CopyProblem;

constexpr int thread_bits = 8;
constexpr int copy_threads = 1 << thread_bits;
constexpr int copies_in_flight = 8;  ///< for each thread
constexpr int tile_elements = copy_threads * copies_in_flight;
constexpr int turned_rows = 64;
constexpr int turned_columns = tile_elements / turned_rows;

/// Moves elements as they are.
template <class Bits>
struct Verbatim {
  __device__ Bits read(const void* from, std::int64_t index) const {
    return static_cast<const Bits*>(from)[index];
  }
  __device__ void write(void* to, std::int64_t index, Bits value) const {
    static_cast<Bits*>(to)[index] = value;
  }
};

struct Converting {
  DType source, destination;

  __device__ float read(const void* from, std::int64_t index) const {
    return load<1>(numerics::FloatAddress<const numerics::AnyFloat>{from, source} + index).at[0];
  }
  __device__ void write(void* to, std::int64_t index, float value) const {
    store(numerics::FloatAddress<numerics::AnyFloat>{to, destination} + index, Floats<1>{value});
  }
};

/// A thread's elements in a tile: the first, and the step from each to the next.
struct TilePlaces {
  /// The steps go down the rows, unless `across`.
  __device__ __forceinline__ TilePlaces(const CopyProblem& problem,
                                        std::int64_t numerics::CopyAxis::* stride, std::int64_t row,
                                        std::int64_t column, int step_bits, bool across)
      : first((row * problem.rows.*stride) + (column * problem.columns.*stride)),
        step((across ? problem.columns.*stride : problem.rows.*stride) * (1 << step_bits)) {
    const std::int64_t rows = problem.rows.size - row;
    const std::int64_t columns = problem.columns.size - column;
    const std::int64_t last = (across ? columns : rows) - 1;
    if (rows > 0 && columns > 0)
      count = static_cast<int>(min(last, std::int64_t{1} << 30) >> step_bits) + 1;
  }

  std::int64_t first, step;
  int count = 0;  ///< or more than it takes
};

struct Tiling {
  int width_bits;
  bool transposes;
  std::int64_t across, down;
};

/// A block takes a tile of `1 << width_bits` columns. A transposing one reads it along the rows,
/// and turns it in shared memory.
template <class Mover>
__global__ void __launch_bounds__(copy_threads)
    copy_kernel(const __grid_constant__ CopyProblem problem, Mover mover, Tiling tiling) {
  using T = decltype(mover.read(nullptr, 0));
  using numerics::CopyAxis;
  __shared__ T turned[turned_rows][turned_columns + 1];
  await_inputs();
  admit_next_kernel();
  const int fast = thread_index() & ((1 << tiling.width_bits) - 1);
  const int slow = thread_index() >> tiling.width_bits;
  const bool is_one_row = tiling.width_bits > thread_bits;
  const int step_bits = is_one_row ? thread_bits : thread_bits - tiling.width_bits;
  const int read_row = thread_index() % turned_rows;
  const int read_column = thread_index() / turned_rows;
  constexpr int read_step = copy_threads / turned_rows;
  for (std::int64_t tile = blockIdx.x; tile < problem.planes * tiling.across * tiling.down;
       tile += gridDim.x) {
    std::int64_t index = tile;
    const std::int64_t left = take_remainder(index, tiling.across) << tiling.width_bits;
    const std::int64_t top =
        take_remainder(index, tiling.down) * (tile_elements >> tiling.width_bits);
    const CopyProblem::Offsets plane = problem.plane_offsets(index);
    const TilePlaces from =
        tiling.transposes
            ? TilePlaces(problem, &CopyAxis::source_stride, top + read_row, left + read_column,
                         std::countr_zero<unsigned>(read_step), true)
            : TilePlaces(problem, &CopyAxis::source_stride, top + slow, left + fast, step_bits,
                         is_one_row);
    const int reads = problem.source == nullptr ? 0 : from.count;
    T values[copies_in_flight];
#pragma unroll
    for (int i = 0; i < copies_in_flight; ++i) {
      values[i] = static_cast<T>(problem.fill_bits);
      if (i < reads)
        values[i] = mover.read(problem.source, plane.source + from.first + (i * from.step));
    }
    if (tiling.transposes) {
      __syncthreads();
#pragma unroll
      for (int i = 0; i < copies_in_flight; ++i)
        turned[read_row][read_column + (i * read_step)] = values[i];
      __syncthreads();
#pragma unroll
      for (int i = 0; i < copies_in_flight; ++i)
        values[i] = turned[slow + (i * (copy_threads / turned_columns))][fast];
    }
    const TilePlaces to(problem, &CopyAxis::destination_stride, top + slow, left + fast, step_bits,
                        is_one_row);
#pragma unroll
    for (int i = 0; i < copies_in_flight; ++i) {
      if (i < to.count)
        mover.write(problem.destination, plane.destination + to.first + (i * to.step), values[i]);
    }
  }
}

template <class Mover>
void copy_with(Mover mover, const CopyProblem& problem, const CudaStream& stream) {
  // Where a turned tile would be mostly empty, the cache keeps the lines that a plain tile reads.
  const bool transposes = problem.transposes() &&
                          std::min(problem.rows.size, problem.columns.size) >= turned_columns / 2;
  // A tile is one row, or as wide as the block at most.
  int width = transposes ? turned_columns : power_of_two_for(problem.columns.size, copy_threads);
  if (2 * problem.rows.size < copies_in_flight &&
      problem.columns.size > problem.rows.size * copy_threads)
    width = tile_elements;
  const Tiling tiling{std::countr_zero<unsigned>(width), transposes,
                      ceil_div(problem.columns.size, width),
                      ceil_div(problem.rows.size, tile_elements / width)};
  stream.launch(copy_kernel<Mover>,
                stream.resident_blocks(problem.planes * tiling.across * tiling.down, 64),
                copy_threads, problem, mover, tiling);
}

/// For one aligned run. A thread moves 16 bytes, or what is left, two at a time.
__global__ void __launch_bounds__(copy_threads)
    copy_run_kernel(const uint4* source, uint4* destination, std::int64_t bytes, uint2 fill) {
  await_inputs();
  admit_next_kernel();
  const std::int64_t word = grid_thread_index();
  if (16 * (word + 1) <= bytes) {
    destination[word] = source == nullptr ? uint4{fill.x, fill.y, fill.x, fill.y} : source[word];
    return;
  }
  for (std::int64_t half = 8 * word; 2 * half < bytes; ++half) {
    reinterpret_cast<std::uint16_t*>(destination)[half] =
        source == nullptr ? __builtin_bit_cast(std::uint64_t, fill) >> (half % 4 * 16)
                          : reinterpret_cast<const std::uint16_t*>(source)[half];
  }
}

constexpr int block_conversions = copy_threads * batch_size;

/// Blocks go through one array after another.
__global__ void __launch_bounds__(copy_threads)
    convert_runs_kernel(const __grid_constant__ numerics::Conversions conversions) {
  const auto* own = conversions.each;
  std::int64_t first = std::int64_t{blockIdx.x} * block_conversions;
  for (; first >= own->size; ++own) first -= numerics::round_up(own->size, block_conversions);
  const QuadPair quads =
      QuadPair::of(first + (thread_index() / warp_threads * warp_batch), own->size);
  await_inputs();
  admit_next_kernel();
  const BatchValues values = fetch(own->from, quads);
  put(numerics::MixedSink{own->to}, quads, [&](int i) { return values.at[i]; });
}

/// Joins neighbouring elements of a copy within one dtype, up to 8 bytes, as far as all stay
/// aligned.
void widen_elements(CopyProblem& problem) {
  if (!problem.has_packed_rows()) return;
  const auto for_each_length = [&](const auto& action) {
    action(problem.columns.size);
    for (int axis = -1; axis < problem.batch_rank; ++axis) {
      numerics::CopyAxis& outer = axis < 0 ? problem.rows : problem.batch[axis];
      action(outer.source_stride);
      action(outer.destination_stride);
    }
  };
  std::uint64_t bytes = sizeof(std::uint64_t) | reinterpret_cast<std::uintptr_t>(problem.source) |
                        reinterpret_cast<std::uintptr_t>(problem.destination);
  for_each_length([&](std::int64_t length) { bytes |= length * problem.element_bytes; });
  const int widest = 1 << std::countr_zero(bytes);
  for_each_length([&](std::int64_t& length) { length /= widest / problem.element_bytes; });
  problem.element_bytes = widest;
}

void copy_bits(CopyProblem problem, const CudaStream& stream) {
  if (problem.planes == 0) return;
  if (problem.is_one_run() && aligned_for_quads(problem.source, problem.destination)) {
    const std::int64_t bytes = problem.columns.size * problem.element_bytes;
    return stream.launch(copy_run_kernel, ceil_div(bytes, 16 * copy_threads), copy_threads,
                         static_cast<const uint4*>(problem.source),
                         static_cast<uint4*>(problem.destination), bytes,
                         std::bit_cast<uint2>(problem.fill_bits));
  }
  widen_elements(problem);
  core::with_element_type(problem.element_bytes,
                          [&]<class Bits>(Bits) { copy_with(Verbatim<Bits>{}, problem, stream); });
}

}  // namespace

void convert(const numerics::Conversions& conversions, const CudaStream& stream) {
  std::int64_t blocks = 0;
  for (int i = 0; i < conversions.count; ++i)
    blocks += ceil_div(conversions.each[i].size, block_conversions);
  stream.launch(convert_runs_kernel, blocks, copy_threads, conversions);
}

void copy(const Copy& op, const CudaStream& stream) {
  const CopyProblem problem = core::problem_of(op);
  if (op.source.dtype() == op.destination.dtype() || problem.planes == 0)
    return copy_bits(problem, stream);
  const auto source = numerics::start_of<const numerics::AnyFloat>(op.source);
  const auto destination = numerics::start_of<numerics::AnyFloat>(op.destination);
  if (problem.is_one_run() && starts_a_quad(source) && starts_a_quad(destination)) {
    return convert({{{source, destination, problem.columns.size}}, 1}, stream);
  }
  copy_with(Converting{source.dtype, destination.dtype}, problem, stream);
}

const void* probe_kernel() {
  return reinterpret_cast<const void*>(copy_kernel<Verbatim<std::uint32_t>>);
}

void list_copy_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<Copy>("cuda.tiled", DeviceKind::cuda,
                                               [](const Copy& op, core::Workspace workspace) {
                                                 if (!workspace.sizing())
                                                   copy(op, stream_of(workspace));
                                               }));
  kernels.emplace_back(core::make_kernel<Fill>(
      "cuda.tiled", DeviceKind::cuda, [](const Fill& op, core::Workspace workspace) {
        if (!workspace.sizing()) copy_bits(core::problem_of(op), stream_of(workspace));
      }));
}

}  // namespace dlops::cuda
