#include "core/lowering/checksum.hpp"
#include "core/lowering/copy.hpp"
#include "cuda/kernels.hpp"
#include "cuda/tree_sum.cuh"

namespace dlops::cuda {

namespace {

using Sum = unsigned long long;  // atomicAdd's type

constexpr int checksum_threads = 256;
constexpr int terms_in_flight = 8;  ///< for each thread
constexpr int block_terms = checksum_threads * terms_in_flight;

/// Of a thread's elements from `first` on. The integer arithmetic sets the pace, so the usual case,
/// with small indices and no NaN, skips what it can.
template <class Bits>
__device__ __forceinline__ Sum sum_terms(const numerics::ChecksumProblem& problem,
                                         std::int64_t first) {
  const Bits* const data = static_cast<const Bits*>(problem.data) + first;
  const auto left = static_cast<int>(min(problem.count - first, std::int64_t{block_terms}));
  constexpr Bits magnitudes = static_cast<Bits>(~Bits{0}) >> 1;
  Bits bits[terms_in_flight];
  Bits largest = 0;
#pragma unroll
  for (int i = 0; i < terms_in_flight; ++i) {
    bits[i] = i * checksum_threads < left ? data[i * checksum_threads] : 0;
    largest = max(largest, static_cast<Bits>(bits[i] & magnitudes));
  }
  Sum sum = 0;
  if (left == block_terms && first + block_terms < 1 << 30 && largest <= problem.infinity) {
#pragma unroll
    for (int i = 0; i < terms_in_flight; ++i)
      sum += numerics::mix(numerics::mix_small(first + 1 + (i * checksum_threads)) ^ bits[i]);
    return sum;
  }
#pragma unroll
  for (int i = 0; i < terms_in_flight; ++i) {
    if (i * checksum_threads < left) sum += problem.term(first + (i * checksum_threads), bits[i]);
  }
  return sum;
}

/// Integer sums have no order, so the blocks add theirs to two of the stream's counters, and the
/// last block takes the total from there.
template <class Bits>
__global__ void __launch_bounds__(checksum_threads)
    checksum_kernel(const __grid_constant__ numerics::ChecksumProblem problem, unsigned* counters) {
  await_inputs();
  admit_next_kernel();
  Sum sum = 0;
  for (std::int64_t first = (std::int64_t{blockIdx.x} * block_terms) + threadIdx.x;
       first < problem.count; first += std::int64_t{gridDim.x} * block_terms)
    sum += sum_terms<Bits>(problem, first);
  sum = fold_warps<numerics::Add>(fold_lanes<numerics::Add>(sum, warp_threads));
  auto* const total = reinterpret_cast<Sum*>(counters + 2);
  const bool is_alone = gridDim.x == 1;
  if (thread_index() == 0 && !is_alone) atomicAdd(total, sum);
  if (is_last_block(counters) && thread_index() == 0)
    problem.finish(is_alone ? sum : atomicExch(total, 0));
}

void checksum(const Checksum& op, core::Workspace workspace) {
  const numerics::ChecksumProblem problem = core::problem_of(op, workspace);
  if (workspace.sizing()) return;
  CudaStream& stream = stream_of(workspace);
  const std::int64_t blocks =
      stream.resident_blocks(numerics::ceil_div(problem.count, block_terms), 6);
  core::with_element_type(problem.element_bytes, [&]<class Bits>(Bits) {
    stream.launch(checksum_kernel<Bits>, blocks, checksum_threads, problem, stream.counters());
  });
}

}  // namespace

void list_checksum_kernels(core::KernelList& kernels) {
  kernels.emplace_back(core::make_kernel<Checksum>("cuda.hash", DeviceKind::cuda, checksum));
}

}  // namespace dlops::cuda
