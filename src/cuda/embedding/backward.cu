// The steps of Safe's backward: check, sort, find each term's bag, and sum the rows.

#include <bit>

#include "cuda/embedding/bag_index.cuh"
#include "cuda/embedding/embedding.hpp"
#include "cuda/embedding/row_sums.cuh"
#include "cuda/tree_sum.cuh"

namespace dlops::cuda {

namespace {

using numerics::ceil_div;
using numerics::TableGradientProblem;

constexpr int backward_threads = 256;
/// For each multiprocessor.
constexpr int least_summing_threads = 512;

/// A team of lanes takes an id.
__global__ void __launch_bounds__(backward_threads)
    sample_weights_kernel(const __grid_constant__ TableGradientProblem problem, BagIndex index,
                          int team) {
  await_inputs();
  admit_next_kernel();
  const numerics::Lookup& lookup = problem.lookup;
  const auto& weight = problem.sample_weights.weight;
  const auto position = static_cast<int>(grid_thread_index() >> (__ffs(team) - 1));
  const std::int64_t id = position < *index.covered ? lookup.ids[position] : -1;
  const bool is_term = lookup.is_term(id);
  const FloatAddress<const AnyFloat> row = is_term ? weight.at(id, 0) : nullptr;
  const FloatAddress<const AnyFloat> upstream =
      is_term ? problem.grad_y.at(index.bag_at(problem.bags, position), 0) : nullptr;
  const float gradient = warp_tree_sum<float>(0, problem.width, team, [&](std::int64_t c) {
    return is_term ? upstream[c * problem.grad_y.column_stride] * row[c * weight.column_stride]
                   : 0.0F;
  });
  if (position < lookup.count && (thread_index() & (team - 1)) == 0)
    problem.sample_weights.put(position, gradient);
}

__global__ void __launch_bounds__(backward_threads)
    bag_terms_kernel(const __grid_constant__ numerics::Bags bags, BagIndex index, SortedIds sorted,
                     BagTerm* bag_terms) {
  await_inputs();
  admit_next_kernel();
  const std::int64_t term = grid_thread_index();
  if (term >= sorted.totals->terms) return;
  const std::uint32_t position = sorted.terms[term].position;
  bag_terms[term] = index.term_of(bags, index.bag_at(bags, static_cast<int>(position)), position);
}

/// One thread. An update `begins` before the sums, and `concludes` once it is known whether to
/// skip.
__global__ void step_kernel(const __grid_constant__ numerics::TableUpdate update,
                            const DeviceErrorState* error, RowStep* step, bool begins,
                            bool concludes) {
  await_inputs();
  admit_next_kernel();
  if (begins) *step = {update.settings.rule(update.control.steps_taken()), error->flagged};
  if (concludes) update.control.conclude(step->skips != 0);
}

void sample_weight_gradient(const TableGradientProblem& problem, const BagIndex& index,
                            const CudaStream& stream) {
  if (!problem.sample_weights.wanted || problem.lookup.count == 0) return;
  const auto team = static_cast<int>(std::min<std::uint64_t>(
      std::bit_ceil<std::uint64_t>(ceil_div(problem.width, thread_terms)), warp_threads));
  stream.launch(sample_weights_kernel, ceil_div(problem.lookup.count * team, backward_threads),
                backward_threads, problem, index, team);
}

/// The longest window that still gives the GPU enough threads.
int window_terms_for(std::int64_t ids, int vectors, const Gpu& gpu) {
  const std::int64_t wanted_threads = std::int64_t{gpu.multiprocessors} * least_summing_threads;
  int terms = row_fan_in;
  while (terms > 1 && ids * vectors < wanted_threads * terms &&
         ceil_div(ids, terms / 2) <= most_windows(ids))
    terms /= 2;
  return terms;
}

/// What is left for partial sums of the scratch that the op may use: a quarter of `grad_y`, 32
/// bytes an id and 1 MiB.
std::int64_t room_for_partials(const TableGradientProblem& problem, const BagIndex& index) {
  const std::int64_t ids = problem.lookup.count;
  const std::int64_t upstream_rows = problem.has_bags ? problem.bags.count : ids;
  return (upstream_rows * problem.width * problem.grad_y.data.element_bytes() / 4) + (11 * ids) -
         (4 * index.paddings.count) + (512 << 10);
}

void sum_and_update(RowSums& sums, int vector, CudaStream& stream) {
  const numerics::TableUpdate& update = sums.problem.update;
  const auto decide = [&](bool begins, bool concludes) {
    stream.launch(step_kernel, 1, 1, update, stream.error_record().device, sums.step, begins,
                  concludes);
  };
  // Whether to skip is known only when every sum is, and they are not kept.
  const bool takes_two_passes = update.wanted && update.control.skip_nonfinite;
  if (update.wanted) decide(true, !takes_two_passes);
  sums.stores_gradient = true;
  sums.finds_nonfinite = takes_two_passes;
  sums.updates = update.wanted && !takes_two_passes;
  sum_rows(sums, vector, stream);
  if (!takes_two_passes) return;
  decide(false, true);
  sums.zeroing = {};
  sums.stores_gradient = sums.finds_nonfinite = false;
  sums.updates = true;
  sum_rows(sums, vector, stream);
}

}  // namespace

void sorted_gradient(const TableGradientProblem& problem, const core::IndexNames& names,
                     core::Workspace workspace) {
  if (!problem.wants_table_gradient() && !problem.sample_weights.wanted) return;
  CudaStream& stream = stream_of(workspace);
  const numerics::Lookup& lookup = problem.lookup;
  const BagIndex index = problem.has_bags ? BagIndex(lookup, problem.bags, workspace) : BagIndex{};
  if (problem.has_bags && !workspace.sizing()) {
    index.build(lookup, problem.bags, {}, names, workspace);
    sample_weight_gradient(problem, index, stream);
  }
  if (!problem.wants_table_gradient()) return;

  const numerics::RowState& state = problem.update.state;
  const int vector = vector_width(problem.width, problem.grad_y, problem.max_positions,
                                  problem.dense.rows, problem.sparse.values, state.weight,
                                  state.master, state.first_moment, state.second_moment);
  const Partials partials(lookup.count, problem.width, 1, room_for_partials(problem, index),
                          workspace);
  auto* const step = workspace.take<RowStep>(1);
  SortChores chores{
      .check = {}, .tallies = partials.tallies(vector), .zeroing = RowZeroing(problem)};
  if (!problem.has_bags && !workspace.sizing())
    chores.check = IdCheck(std::max(lookup.count, chores.tallies.count), names, stream);
  const int window_terms =
      window_terms_for(lookup.count, partials.slab_columns() / vector, stream.gpu);
  const SortedIds sorted =
      sort_ids({lookup, index.covered, problem.sparse, window_terms}, chores, workspace);
  if (workspace.sizing()) return;

  static_assert(sizeof(BagTerm) == sizeof(*sorted.spare));
  auto* const bag_terms = reinterpret_cast<BagTerm*>(sorted.spare);
  if (problem.has_bags && lookup.count > 0) {
    stream.launch(bag_terms_kernel, ceil_div(lookup.count, backward_threads), backward_threads,
                  problem.bags, index, sorted, bag_terms);
  }
  RowSums sums{problem, sorted, bag_terms, partials, chores.zeroing, step, false, false, false};
  sum_and_update(sums, vector, stream);
}

}  // namespace dlops::cuda
