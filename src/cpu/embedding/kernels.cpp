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

/// Whether any of the first `count` is outside [0, most], or if they `ascend`, under the one
/// before.
bool any_outside(const numerics::Integers& values, std::int64_t count, std::int64_t most,
                 bool ascend, int threads) {
  constexpr int batch = 1024;
  std::atomic<bool> any = false;
  parallel_ranges(threads, count, 4 * task_elements, [&](std::int64_t begin, std::int64_t end) {
    std::uint64_t signs = 0;  // of differences, as SSE2 cannot compare 64 bits
    std::int64_t buffer[batch + 1];
    for (; begin < end; begin += batch) {
      const auto size = static_cast<int>(std::min<std::int64_t>(batch + 1, count - begin));
      const auto* const run =
          reinterpret_cast<const std::uint64_t*>(integers_at(values, begin, size, buffer));
      for (int i = 0; i < size; ++i) signs |= run[i] | (most - run[i]);
      for (int i = 1; i < (ascend ? size : 0); ++i) signs |= run[i] - run[i - 1];
    }
    if (signs >> 63 != 0) any = true;
  });
  return any;
}

void check_offsets(const Bags& bags, const IndexNames& names, const Workspace& workspace) {
  if (workspace.sizing() || bags.offset_count == 0) return;
  if (!bags.is_bad_offset(0) &&
      !any_outside(bags.offsets, bags.offset_count, bags.ids, true, workspace.stream().threads)) {
    return;
  }
  std::uint32_t index = 0;
  while (!bags.is_bad_offset(index)) ++index;
  bags.bad_offset(&names, index).throw_error();
}

/// `bags` may be null.
std::optional<core::BadIndex> first_bad_id(const numerics::Lookup& lookup, const Bags* bags,
                                           const IndexNames& names, const Workspace& workspace) {
  if (workspace.sizing()) return {};
  const std::int64_t covered = bags == nullptr ? lookup.count : bags->begin(bags->count);
  if (!any_outside(lookup.ids, covered, lookup.table_rows - 1, false, workspace.stream().threads))
    return {};
  std::uint32_t position = 0;
  while (lookup.in_range(lookup.ids[position])) ++position;
  return lookup.bad_id(&names, position);
}

void check_ids(const numerics::Lookup& lookup, const Bags* bags, const IndexNames& names,
               const Workspace& workspace) {
  if (const auto bad_id = first_bad_id(lookup, bags, names, workspace)) bad_id->throw_error();
}

void forward(const GatherProblem& problem, const IndexNames& names, Workspace workspace) {
  if (gather(problem, workspace)) check_ids(problem.lookup, nullptr, names, workspace);
}

void bag_forward(const BagProblem& problem, const IndexNames& names, Workspace workspace) {
  check_offsets(problem.bags, names, workspace);
  if (reduce_bags(problem, workspace)) check_ids(problem.lookup, &problem.bags, names, workspace);
}

void scattered_backward(const TableGradientProblem& problem, const IndexNames& names,
                        Workspace workspace) {
  const Bags* const bags = problem.has_bags ? &problem.bags : nullptr;
  if (bags != nullptr) check_offsets(*bags, names, workspace);
  if (scatter(problem, workspace)) check_ids(problem.lookup, bags, names, workspace);
}

template <class Op>
Kernel<Op> scattered_kernel() {
  auto kernel =
      core::make_embedding_kernel<Op>("cpu.scattered", DeviceKind::cpu, scattered_backward);
  kernel.refusal = [others = kernel.refusal](const Op& op, const Stream& stream) {
    const std::string_view reason = others(op, stream);
    return reason.empty() ? scatter_refusal(core::problem_of(op), stream.threads()) : reason;
  };
  return kernel;
}

void backward(const TableGradientProblem& problem, const IndexNames& names, Workspace workspace) {
  if (!problem.wants_table_gradient() && !problem.sample_weights.wanted) return;
  const Bags* const bags = problem.has_bags ? &problem.bags : nullptr;
  if (bags != nullptr) check_offsets(*bags, names, workspace);
  if (problem.sample_weights.wanted) sample_weight_gradient(problem, workspace);
  const auto bad_id = first_bad_id(problem.lookup, bags, names, workspace);
  if (problem.wants_table_gradient()) table_gradient(problem, bad_id.has_value(), workspace);
  if (bad_id) bad_id->throw_error();
}

void checked_renorm(const RenormProblem& problem, const IndexNames& names, Workspace workspace) {
  check_ids(problem.lookup, nullptr, names, workspace);
  renorm(problem, workspace);
}

}  // namespace

void copy_integers(const numerics::Integers& from, std::int64_t first, int count,
                   std::int64_t* to) {
  if (!from.wide && from.map.inner_axes == 0 && from.map.outer_stride == 1) {
    std::copy_n(static_cast<const std::int32_t*>(from.data) + first, count, to);
  } else {
    for (int i = 0; i < count; ++i) to[i] = from[first + i];
  }
}

void list_embedding_kernels(core::KernelList& kernels) {
  using core::make_embedding_kernel;
  constexpr DeviceKind cpu = DeviceKind::cpu;
  kernels.emplace_back(make_embedding_kernel<EmbeddingForward>("cpu.vector", cpu, forward));
  kernels.emplace_back(scattered_kernel<EmbeddingBackward>());
  kernels.emplace_back(make_embedding_kernel<EmbeddingBackward>("cpu.sorted", cpu, backward));
  kernels.emplace_back(make_embedding_kernel<EmbeddingRenorm>("cpu.sorted", cpu, checked_renorm));
  kernels.emplace_back(make_embedding_kernel<EmbeddingBagForward>("cpu.vector", cpu, bag_forward));
  kernels.emplace_back(scattered_kernel<EmbeddingBagBackward>());
  kernels.emplace_back(make_embedding_kernel<EmbeddingBagBackward>("cpu.sorted", cpu, backward));
}

}  // namespace dlops::cpu
