#include "cuda/embedding/embedding.hpp"
#include "cuda/embedding/sort.cuh"
#include "cuda/tree_sum.cuh"
#include "numerics/row_norm.hpp"

namespace dlops::cuda {

namespace {

constexpr int renorm_threads = 256;

/// A warp takes a run, so that a row is scaled once however often it is named.
__global__ void __launch_bounds__(renorm_threads)
    renorm_kernel(const __grid_constant__ numerics::RenormProblem problem, SortedIds sorted,
                  const DeviceErrorState* error) {
  await_inputs();
  admit_next_kernel();
  const auto run = static_cast<int>(grid_thread_index() / warp_threads);
  if (run >= sorted.totals->runs || error->flagged != 0) return;
  const Run terms = sorted.run_at(run);
  if (terms.begin == terms.end) return;
  const auto row = problem.weight.at(sorted.terms[terms.begin].row, 0);
  const std::int64_t stride = problem.weight.column_stride;
  const auto tree = [&](auto zero, auto join, const auto& term) {
    return warp_tree_sum<decltype(zero), decltype(join)>(0, problem.width, warp_threads, term);
  };
  const double norm = numerics::row_norm(problem.p, tree,
                                         [&](std::int64_t column) { return row[column * stride]; });
  const double max_norm = numerics::read(problem.max_norm);
  if (!(norm > max_norm)) return;
  const float factor = numerics::renorm_factor(norm, max_norm);
  for (int column = thread_index() % warp_threads; column < problem.width; column += warp_threads)
    store(row + (column * stride), Floats<1>{row[column * stride] * factor});
}

}  // namespace

void renorm(const numerics::RenormProblem& problem, const core::IndexNames& names,
            core::Workspace workspace) {
  const numerics::Lookup& lookup = problem.lookup;
  if (lookup.count == 0) return;
  CudaStream& stream = stream_of(workspace);
  SortChores chores;
  if (!workspace.sizing()) chores.check = IdCheck(lookup.count, names, stream);
  const SortedIds sorted = sort_ids({lookup}, chores, workspace);
  const std::int64_t most_runs = sorted.most_runs;
  if (workspace.sizing() || most_runs == 0 || problem.width == 0) return;
  stream.launch(renorm_kernel, numerics::ceil_div(most_runs * warp_threads, renorm_threads),
                renorm_threads, problem, sorted, stream.steady_error_state());
}

}  // namespace dlops::cuda
