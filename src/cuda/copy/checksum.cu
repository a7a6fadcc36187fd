#include "core/lowering/checksum.hpp"
#include "core/lowering/copy.hpp"
#include "cuda/device.cuh"
#include "cuda/kernels.hpp"

namespace dlops::cuda {

namespace {

using Sum = unsigned long long;  // atomicAdd's type

constexpr int checksum_threads = 512;
constexpr int terms_in_flight = 8;  ///< for each thread

/// Threads stride over the elements. Integer sums have no order, so the blocks add theirs to two of
/// the stream's counters, and the last block takes the total from there.
template <class Bits>
__global__ void __launch_bounds__(checksum_threads)
    checksum_kernel(const __grid_constant__ numerics::ChecksumProblem problem, unsigned* counters) {
  __shared__ Sum warp_sums[checksum_threads / warp_threads];
  await_inputs();
  admit_next_kernel();
  const auto* const data = static_cast<const Bits*>(problem.data);
  Sum sum = 0;
  std::int64_t index = grid_thread_index();
  for (; index + ((terms_in_flight - 1) * grid_threads()) < problem.count;
       index += terms_in_flight * grid_threads()) {
    Bits bits[terms_in_flight];
#pragma unroll
    for (int i = 0; i < terms_in_flight; ++i) bits[i] = data[index + (i * grid_threads())];
#pragma unroll
    for (int i = 0; i < terms_in_flight; ++i)
      sum += problem.term(index + (i * grid_threads()), bits[i]);
  }
  for (; index < problem.count; index += grid_threads()) sum += problem.term(index, data[index]);

  for (int lanes = warp_threads / 2; lanes > 0; lanes /= 2)
    sum += __shfl_xor_sync(whole_warp, sum, lanes);
  if (thread_index() % warp_threads == 0) warp_sums[thread_index() / warp_threads] = sum;
  __syncthreads();
  auto* const total = reinterpret_cast<Sum*>(counters + 2);
  if (thread_index() == 0) {
    sum = 0;
    for (const Sum of_warp : warp_sums) sum += of_warp;
    atomicAdd(total, sum);
  }
  if (is_last_block(counters) && thread_index() == 0) problem.finish(atomicExch(total, 0));
}

void checksum(const Checksum& op, core::Workspace workspace) {
  const numerics::ChecksumProblem problem = core::problem_of(op, workspace);
  if (workspace.sizing()) return;
  CudaStream& stream = stream_of(workspace);
  const std::int64_t blocks = stream.resident_blocks(
      numerics::ceil_div(problem.count, checksum_threads * terms_in_flight), 4);
  core::with_element_type(problem.element_bytes, [&]<class Bits>(Bits) {
    stream.launch(checksum_kernel<Bits>, blocks, checksum_threads, problem, stream.counters());
  });
}

}  // namespace

void list_checksum_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<Checksum>("cuda.sum", DeviceKind::cuda, checksum));
}

}  // namespace dlops::cuda
