// Fast's backward where a sort takes longer than the sums: for few ids, and for maxima, of which
// most ids have none. The order of the additions varies from run to run.

#include "cuda/embedding/bag_index.cuh"
#include "cuda/embedding/embedding.hpp"
#include "cuda/embedding/id_check.cuh"
#include "cuda/embedding/zeroing.cuh"

namespace dlops::cuda {

namespace {

constexpr int atomic_threads = 256;

struct Scatter {
  numerics::Lookup lookup;
  numerics::BatchRows<const AnyFloat> grad_y;
  numerics::Rows<AnyFloat> table;  ///< in f32
  int width;
};

__global__ void __launch_bounds__(atomic_threads) zero_kernel(RowZeroing zeroing) {
  await_inputs();
  admit_next_kernel();
  zeroing.zero(static_cast<int>(blockIdx.x));
}

/// A thread takes one element of `grad_y`.
__global__ void __launch_bounds__(atomic_threads)
    scatter_kernel(const __grid_constant__ Scatter scatter, IdCheck check) {
  await_inputs();
  admit_next_kernel();
  const numerics::Lookup& lookup = scatter.lookup;
  if (blockIdx.x < static_cast<unsigned>(check.blocks)) {
    check.run(static_cast<int>(blockIdx.x), lookup);
    return;
  }
  const std::int64_t element = grid_thread_index() - (check.blocks * atomic_threads);
  const auto position = static_cast<std::uint32_t>(element / scatter.width);
  const std::int64_t column = element - (std::int64_t{position} * scatter.width);
  if (position >= lookup.count) return;
  const float value = scatter.grad_y.at(position, column)[0];
  const std::int64_t id = lookup.ids[position];
  if (lookup.is_term(id)) atomicAdd(scatter.table.at(id, column).as(), value);
}

/// A warp takes one column of a bag in each lane to the ids that gave their maxima. It first adds
/// up what goes to the same row, which shortens the chain of additions to a frequent one.
__global__ void __launch_bounds__(atomic_threads)
    scatter_maxima_kernel(const __grid_constant__ numerics::TableGradientProblem problem,
                          const int* covered) {
  static_assert(merged_bags == warp_threads);
  await_inputs();
  admit_next_kernel();
  const int lane = thread_index() % warp_threads;
  const std::int64_t warp = grid_thread_index() / warp_threads;
  const int bag = (static_cast<int>(warp / problem.width) * merged_bags) + lane;
  const std::int64_t column = warp % problem.width;
  float value = 0;
  std::int64_t id = -1;
  if (bag < problem.bags.count && *covered > 0) {
    value = problem.grad_y.at(bag, column)[0];
    const int position = *problem.max_positions.at(bag, column);
    const Run members = BagIndex::ids_of(problem.bags, bag);
    if (position >= members.begin && position < members.end) id = problem.lookup.ids[position];
  }
  const unsigned peers = lanes_with(id);
  const bool adds = problem.lookup.is_term(id) && lane == __ffs(static_cast<int>(peers)) - 1;
  float total = value;
  for (unsigned rest = adds ? peers & (peers - 1) : 0;
       __any_sync(whole_warp, static_cast<int>(rest)) != 0; rest &= rest - 1) {
    const float other = __shfl_sync(whole_warp, value, __ffs(static_cast<int>(rest)) - 1);
    if (rest != 0) total += other;
  }
  if (adds) atomicAdd(problem.dense.rows.at(id, column).as(), total);
}

}  // namespace

void atomic_gradient(const numerics::TableGradientProblem& problem, const core::IndexNames& names,
                     core::Workspace workspace) {
  const BagIndex index =
      problem.has_bags ? BagIndex(problem.lookup, problem.bags, workspace) : BagIndex{};
  if (workspace.sizing()) return;
  CudaStream& stream = stream_of(workspace);
  if (const RowZeroing zeroing(problem); zeroing.tiles() > 0)
    stream.launch(zero_kernel, zeroing.tiles(), atomic_threads, zeroing);
  if (problem.has_bags) {
    index.build(problem.lookup, problem.bags, {}, names, workspace);
    const std::int64_t threads =
        numerics::round_up(problem.bags.count, merged_bags) * problem.width;
    stream.launch(scatter_maxima_kernel, numerics::ceil_div(threads, atomic_threads),
                  atomic_threads, problem, index.covered);
    return;
  }
  const IdCheck check(problem.lookup.count, names, stream);
  const std::int64_t blocks =
      numerics::ceil_div(problem.lookup.count * problem.width, atomic_threads);
  stream.launch(scatter_kernel, check.blocks + blocks, atomic_threads,
                {problem.lookup, problem.grad_y, problem.dense.rows, problem.width}, check);
}

}  // namespace dlops::cuda
