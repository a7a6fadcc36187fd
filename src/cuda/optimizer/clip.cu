#include "cuda/kernels.hpp"
#include "cuda/optimizer/table.cuh"
#include "cuda/tree_sum.cuh"

namespace dlops::cuda {

namespace {

// Three trees, one above the other: a chunk's elements, a tensor's chunks, and the list's tensors.

using numerics::Parameter;

constexpr int clip_threads = 256;
constexpr int clip_chunk = 4096;

/// The join is a run-time choice here, since memory sets the pace and not arithmetic.
template <class Term>
__device__ __forceinline__ double block_norm(Norm type, std::int64_t begin, std::int64_t end,
                                             const Term& term) {
  return type == Norm::max ? block_tree_sum<double, numerics::Largest>(begin, end, term)
                           : block_tree_sum<double>(begin, end, term);
}

template <class Table>
__global__ void __launch_bounds__(clip_threads)
    chunks_kernel(const __grid_constant__ Table table, Norm type, double* chunk_sums) {
  await_inputs();
  admit_next_kernel();
  table.for_each_chunk(clip_chunk, [&](const auto& parameter, std::int64_t begin, std::int64_t end,
                                       std::int64_t chunk) {
    const double sum = block_norm(type, begin, end, [&](std::int64_t i) {
      return numerics::norm_term(type, parameter.gradient[i]);
    });
    if (threadIdx.x == 0) chunk_sums[chunk] = sum;
  });
}

struct Sums {
  double* chunks;   ///< of the current table
  double* tensors;  ///< of the whole list
  std::int64_t tensor_count;
  float* factor;
  unsigned* counter;
};

/// A block for each tensor. After the list's last table, the last block finds the factor.
template <class Table>
__global__ void __launch_bounds__(clip_threads)
    tensors_kernel(const __grid_constant__ Table table, std::int64_t first_tensor,
                   numerics::ClipSettings settings, Sums sums) {
  await_inputs();
  admit_next_kernel();
  const int entry = static_cast<int>(blockIdx.x);
  if (entry < table.count) {
    const double sum =
        block_norm(settings.type, table.first_chunk[entry], table.first_chunk[entry + 1],
                   [&](std::int64_t chunk) { return sums.chunks[chunk]; });
    if (threadIdx.x == 0) sums.tensors[first_tensor + entry] = sum;
  }
  if (first_tensor + table.count < sums.tensor_count || !is_last_block(sums.counter)) return;
  const double total = block_norm(settings.type, 0, sums.tensor_count, [&](std::int64_t tensor) {
    return __ldcg(sums.tensors + tensor);
  });
  if (threadIdx.x == 0) *sums.factor = settings.conclude(total);
}

template <class Table>
__global__ void __launch_bounds__(clip_threads)
    scale_kernel(const __grid_constant__ Table table, const float* stored_factor) {
  await_inputs();
  admit_next_kernel();
  const float factor = *stored_factor;
  if (factor == 1.0F) return;
  table.for_each_chunk(
      clip_chunk, [&](const auto& parameter, std::int64_t begin, std::int64_t end, std::int64_t) {
        constexpr int each = clip_chunk / clip_threads;
        const auto own = parameter.gradient + begin + threadIdx.x;
        const int count = static_cast<int>(end - begin) - thread_index();
        float values[each];
#pragma unroll
        for (int i = 0; i < each; ++i)
          values[i] = i * clip_threads < count ? own[i * clip_threads] : 0.0F;
#pragma unroll
        for (int i = 0; i < each; ++i) {
          if (i * clip_threads < count)
            store(own + (i * clip_threads), Floats<1>{values[i] * factor});
        }
      });
}

void clip(const ClipGradNorm& op, core::Parameters parameters, core::Workspace workspace) {
  std::int64_t chunks = 0;
  for (const Parameter& parameter : parameters)
    chunks += numerics::ceil_div(parameter.size, clip_chunk);
  Sums sums{workspace.take<double>(chunks), workspace.take<double>(std::ssize(parameters)),
            std::ssize(parameters), workspace.take<float>(1), nullptr};
  if (workspace.sizing()) return;
  CudaStream& stream = stream_of(workspace);
  sums.counter = stream.counters();
  for_each_table(
      parameters, stream, clip_chunk, [&]<class Table>(const Table& table, std::size_t first) {
        stream.launch(chunks_kernel<Table>, stream.resident_blocks(table.chunks(), 32),
                      clip_threads, table, op.norm_type, sums.chunks);
        stream.launch(tensors_kernel<Table>, std::max(table.count, 1), clip_threads, table,
                      static_cast<std::int64_t>(first), numerics::settings_of(op), sums);
      });
  for_each_table(parameters, stream, clip_chunk, [&]<class Table>(const Table& table, std::size_t) {
    stream.launch(scale_kernel<Table>, stream.resident_blocks(table.chunks()), clip_threads, table,
                  sums.factor);
  });
}

}  // namespace

void list_clip_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<ClipGradNorm>(
      "cuda.table", DeviceKind::cuda, [](const ClipGradNorm& op, core::Workspace workspace) {
        core::lower_parameters(op, workspace, clip);
      }));
}

}  // namespace dlops::cuda
