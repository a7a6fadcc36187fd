#include <bit>

#include "core/lowering/copy.hpp"
#include "cuda/any_float.cuh"
#include "cuda/kernels.hpp"

namespace dlops::cuda {

namespace {

using numerics::ceil_div;
using numerics::CopyProblem;

constexpr int copy_threads = 256;
constexpr int copies_in_flight = 4;  ///< for each thread
constexpr int tile_elements = copy_threads * copies_in_flight;
constexpr int square = 32;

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

/// A block takes tiles of `1 << width_bits` columns. A transposing one takes squares, reads them
/// along the rows, and turns them in shared memory.
template <class Mover>
__global__ void __launch_bounds__(copy_threads)
    copy_kernel(const __grid_constant__ CopyProblem problem, Mover mover, int width_bits,
                bool transposes) {
  using T = decltype(mover.read(nullptr, 0));
  __shared__ T turned[square][square + 1];
  await_inputs();
  admit_next_kernel();
  const numerics::CopyAxis columns = problem.columns;
  const numerics::CopyAxis rows = problem.rows;
  const int width = 1 << width_bits;
  const std::int64_t across = ceil_div(columns.size, width);
  const std::int64_t per_plane = across * ceil_div(rows.size, tile_elements / width);
  for (std::int64_t tile = blockIdx.x; tile < problem.planes * per_plane; tile += gridDim.x) {
    const CopyProblem::Offsets plane = problem.plane_offsets(tile / per_plane);
    const std::int64_t top = tile % per_plane / across * (tile_elements / width);
    const std::int64_t left = tile % across * width;
    T values[copies_in_flight];
#pragma unroll
    for (int i = 0; i < copies_in_flight; ++i) {
      const int fast = (thread_index() + (i * copy_threads)) & (width - 1);
      const int slow = (thread_index() + (i * copy_threads)) >> width_bits;
      const std::int64_t row = top + (transposes ? fast : slow);
      const std::int64_t column = left + (transposes ? slow : fast);
      values[i] = static_cast<T>(problem.fill_bits);
      if (problem.source != nullptr && row < rows.size && column < columns.size) {
        values[i] = mover.read(problem.source, plane.source + (row * rows.source_stride) +
                                                   (column * columns.source_stride));
      }
    }
    if (transposes) {
      __syncthreads();
#pragma unroll
      for (int i = 0; i < copies_in_flight; ++i)
        turned[thread_index() % square][(thread_index() + (i * copy_threads)) / square] = values[i];
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < copies_in_flight; ++i) {
      const int fast = (thread_index() + (i * copy_threads)) & (width - 1);
      const int slow = (thread_index() + (i * copy_threads)) >> width_bits;
      if (top + slow >= rows.size || left + fast >= columns.size) continue;
      mover.write(problem.destination,
                  plane.destination + ((top + slow) * rows.destination_stride) +
                      ((left + fast) * columns.destination_stride),
                  transposes ? turned[slow][fast] : values[i]);
    }
  }
}

template <class Mover>
void copy_with(Mover mover, const CopyProblem& problem, const CudaStream& stream) {
  if (problem.planes == 0) return;
  const bool transposes =
      problem.transposes() && problem.rows.size >= 4 && problem.columns.size >= 4;
  const std::uint64_t width = transposes ? square
                                         : std::bit_ceil<std::uint64_t>(std::min<std::int64_t>(
                                               problem.columns.size, tile_elements));
  const int width_bits = std::countr_zero(width);
  const std::int64_t tiles = problem.planes * ceil_div(problem.columns.size, 1 << width_bits) *
                             ceil_div(problem.rows.size, tile_elements >> width_bits);
  stream.launch(copy_kernel<Mover>, stream.resident_blocks(tiles), copy_threads, problem, mover,
                width_bits, transposes);
}

void copy_bits(const CopyProblem& problem, const CudaStream& stream) {
  core::with_element_type(problem.element_bytes,
                          [&]<class Bits>(Bits) { copy_with(Verbatim<Bits>{}, problem, stream); });
}

}  // namespace

void copy(const Copy& op, const CudaStream& stream) {
  const CopyProblem problem = core::problem_of(op);
  if (op.source.dtype() == op.destination.dtype()) return copy_bits(problem, stream);
  copy_with(Converting{op.source.dtype(), op.destination.dtype()}, problem, stream);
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
