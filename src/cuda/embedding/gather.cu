#include "cuda/embedding/embedding.hpp"
#include "cuda/embedding/id_check.cuh"

namespace dlops::cuda {

namespace {

using numerics::ceil_div;
using numerics::GatherProblem;

constexpr int gather_threads = 256;
constexpr int slab_floats = 128;
constexpr int most_slab_vectors = 512;

constexpr int thread_vectors_of(int vector) { return vector == 1 ? 8 : 4; }

/// A block copies one slab of columns for a few ids. The grid goes through all ids before it takes
/// the next slab, so that a row that is named again is more likely to be in the cache still.
struct Tiling {
  unsigned slab_vectors;
  unsigned block_ids;
  unsigned slab_blocks;
  unsigned reciprocal;  ///< of `slab_vectors`, in fixed point
};

/// Enough for exact quotients of a block's indices.
constexpr int reciprocal_bits = 20;

template <int Width>
__global__ void __launch_bounds__(gather_threads)
    gather_kernel(const __grid_constant__ GatherProblem problem, Tiling tiling, IdCheck check) {
  await_inputs();
  admit_next_kernel();
  const numerics::Lookup& lookup = problem.lookup;
  if (blockIdx.x < static_cast<unsigned>(check.blocks)) {
    check.run(static_cast<int>(blockIdx.x), lookup);
    return;
  }
  const unsigned block = blockIdx.x - check.blocks;
  const unsigned slab = block / tiling.slab_blocks;
  const unsigned first = (block - (slab * tiling.slab_blocks)) * tiling.block_ids;
  const unsigned end = min(first + tiling.block_ids, static_cast<unsigned>(lookup.count));

  constexpr int thread_vectors = thread_vectors_of(Width);
  int positions[thread_vectors];
  int columns[thread_vectors];
  bool wanted[thread_vectors];
#pragma unroll
  for (int i = 0; i < thread_vectors; ++i) {
    const unsigned index = (i * gather_threads) + threadIdx.x;
    const unsigned row = (index * tiling.reciprocal) >> reciprocal_bits;
    columns[i] = static_cast<int>((((slab - row) * tiling.slab_vectors) + index) * Width);
    wanted[i] = first + row < end && columns[i] < problem.width;
    positions[i] = static_cast<int>(min(first + row, end - 1));
  }
  std::int64_t ids[thread_vectors];
  load_ids(lookup.ids, positions, ids);
  std::int64_t offsets[thread_vectors];
#pragma unroll
  for (int i = 0; i < thread_vectors; ++i)
    offsets[i] = (ids[i] * problem.weight.row_stride) + (columns[i] * problem.weight.column_stride);
  Floats<Width> values[thread_vectors];
  load_rows(
      problem.weight.data, offsets, [&](int i) { return wanted[i] && lookup.in_range(ids[i]); },
      values);
#pragma unroll
  for (int i = 0; i < thread_vectors; ++i)
    offsets[i] = problem.y.map.offset(positions[i]) + (columns[i] * problem.y.column_stride);
  numerics::with_float_type(problem.y.data.dtype, [&](auto zero) {
#pragma unroll
    for (int i = 0; i < thread_vectors; ++i) {
      if (wanted[i]) store_streaming(problem.y.data.as<decltype(zero)>() + offsets[i], values[i]);
    }
  });
}

/// Where nothing is converted, two 16-bit elements can move as one f32.
GatherProblem in_whole_words(GatherProblem problem) {
  if (problem.y.data.is_f32() || problem.y.data.dtype != problem.weight.data.dtype ||
      vector_width(problem.width, problem.weight, problem.y) == 1)
    return problem;
  problem.y.data.dtype = problem.weight.data.dtype = DType::f32;
  problem.width /= 2;
  problem.weight.row_stride /= 2;
  problem.y.map.outer_stride /= 2;
  for (std::int64_t& stride : problem.y.map.strides) stride /= 2;
  return problem;
}

}  // namespace

void gather(const GatherProblem& given, const core::IndexNames& names, core::Workspace workspace) {
  const GatherProblem problem = in_whole_words(given);
  const std::int64_t ids = problem.lookup.count;
  if (workspace.sizing() || ids == 0) return;
  CudaStream& stream = stream_of(workspace);
  const int vector = vector_width(problem.width, problem.weight, problem.y);
  const int vectors = std::max(problem.width / vector, 1);
  // Slabs that split a 32-byte sector would have it written twice.
  const bool has_whole_sectors =
      (alignment_bits(problem.y) | alignment_bits(problem.weight)) % 8 == 0;
  const int most_vectors = has_whole_sectors ? slab_floats / vector : most_slab_vectors;
  const std::int64_t even = ceil_div(vectors, ceil_div(vectors, most_vectors));
  const std::int64_t slab_vectors = std::min<std::int64_t>(vectors, numerics::round_up(even, 8));
  const std::int64_t block_ids =
      std::int64_t{gather_threads} * thread_vectors_of(vector) / slab_vectors;
  const std::int64_t slab_blocks = ceil_div(ids, block_ids);
  const Tiling tiling{static_cast<unsigned>(slab_vectors), static_cast<unsigned>(block_ids),
                      static_cast<unsigned>(slab_blocks),
                      static_cast<unsigned>(ceil_div(1 << reciprocal_bits, slab_vectors))};
  const IdCheck check(ids, names, stream);
  stream.launch(for_vector_width(vector, [](auto width) { return gather_kernel<width>; }),
                check.blocks + (slab_blocks * ceil_div(vectors, slab_vectors)), gather_threads,
                problem, tiling, check);
}

}  // namespace dlops::cuda
