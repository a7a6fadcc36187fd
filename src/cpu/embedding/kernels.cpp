// The embedding ops' lists, and when each throws: bad offsets before anything is written, and a bad
// id once the outputs are complete, as they are on a GPU.

#include <atomic>

#include "cpu/embedding/embedding.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"

namespace dlops::cpu {

namespace {

using core::IndexNames;
using core::Workspace;

/// The lowest position under `count` that `is_bad`, or else `count`.
template <class IsBad>
std::int64_t first_bad(std::int64_t count, int threads, const IsBad& is_bad) {
  std::atomic<bool> any = false;
  parallel_ranges(threads, count, 4 * task_elements, [&](std::int64_t begin, std::int64_t end) {
    bool found = false;
    for (; begin < end; ++begin) found |= is_bad(begin);
    if (found) any = true;
  });
  std::int64_t position = any ? 0 : count;
  while (position < count && !is_bad(position)) ++position;
  return position;
}

/// Throws for a bad offset, and returns the first bad id. `bags` may be null.
std::optional<core::BadIndex> inspect(const numerics::Lookup& lookup, const Bags* bags,
                                      const IndexNames& names, const Workspace& workspace) {
  if (workspace.sizing()) return {};
  const int threads = workspace.stream().threads;
  std::int64_t covered = lookup.count;
  if (bags != nullptr) {
    const std::int64_t index = first_bad(bags->offset_count, threads,
                                         [&](std::int64_t at) { return bags->is_bad_offset(at); });
    if (index < bags->offset_count) bags->bad_offset(&names, index).throw_error();
    covered = bags->begin(bags->count);
  }
  const std::int64_t position = first_bad(
      covered, threads, [&](std::int64_t at) { return !lookup.in_range(lookup.ids[at]); });
  if (position == covered) return {};
  return lookup.bad_id(&names, position);
}

void forward(const GatherProblem& problem, const IndexNames& names, Workspace workspace) {
  const auto bad_id = inspect(problem.lookup, nullptr, names, workspace);
  gather(problem, workspace);
  if (bad_id) bad_id->throw_error();
}

void bag_forward(const BagProblem& problem, const IndexNames& names, Workspace workspace) {
  const auto bad_id = inspect(problem.lookup, &problem.bags, names, workspace);
  reduce_bags(problem, workspace);
  if (bad_id) bad_id->throw_error();
}

void backward(const TableGradientProblem& problem, const IndexNames& names, Workspace workspace) {
  if (!problem.wants_table_gradient() && !problem.sample_weights.wanted) return;
  const auto bad_id =
      inspect(problem.lookup, problem.has_bags ? &problem.bags : nullptr, names, workspace);
  if (problem.sample_weights.wanted) sample_weight_gradient(problem, workspace);
  if (problem.wants_table_gradient()) table_gradient(problem, bad_id.has_value(), workspace);
  if (bad_id) bad_id->throw_error();
}

void checked_renorm(const RenormProblem& problem, const IndexNames& names, Workspace workspace) {
  if (const auto bad_id = inspect(problem.lookup, nullptr, names, workspace)) bad_id->throw_error();
  renorm(problem, workspace);
}

}  // namespace

void list_embedding_kernels(core::KernelList& kernels) {
  using core::make_embedding_kernel;
  constexpr DeviceKind cpu = DeviceKind::cpu;
  kernels.emplace_back(make_embedding_kernel<EmbeddingForward>("cpu.vector", cpu, forward));
  kernels.emplace_back(make_embedding_kernel<EmbeddingBackward>("cpu.sorted", cpu, backward));
  kernels.emplace_back(make_embedding_kernel<EmbeddingRenorm>("cpu.sorted", cpu, checked_renorm));
  kernels.emplace_back(make_embedding_kernel<EmbeddingBagForward>("cpu.vector", cpu, bag_forward));
  kernels.emplace_back(make_embedding_kernel<EmbeddingBagBackward>("cpu.sorted", cpu, backward));
}

}  // namespace dlops::cpu
