// The two ops whose sums run along a row: its norm, and its product with a bag's gradient.

#include "cpu/embedding/embedding.hpp"
#include "cpu/embedding/sort.hpp"
#include "cpu/parallel.hpp"
#include "cpu/target.hpp"
#include "cpu/tree_sum.hpp"
#include "numerics/row_norm.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

/// Returns whether it has changed the row.
bool renorm_row(float* row, const RenormProblem& problem) {
  const int width = problem.width;
  const auto tree = [width]<class T, class Join>(T, Join, const auto& term) {
    return tree_sum<T, Join>(0, width, term);
  };
  const double norm =
      numerics::row_norm(problem.p, tree, [=](std::int64_t column) { return row[column]; });
  const double max_norm = numerics::read(problem.max_norm);
  if (!(norm > max_norm)) return false;
  const float factor = numerics::renorm_factor(norm, max_norm);
  for (std::int64_t column = 0; column < width; ++column) row[column] *= factor;
  return true;
}

/// `copies` has a row for each thread or each id, whichever are fewer, and is null if the rows are
/// packed f32.
void renorm_rows(const RenormProblem& problem, const SortedIds& sorted, float* copies,
                 int threads) {
  const numerics::Rows<AnyFloat>& weight = problem.weight;
  const int ahead = prefetch_distance(problem.width);
  const std::int64_t grain = grain_for(problem.width);
  const std::int64_t tasks = numerics::ceil_div(sorted.runs, grain);
  parallel_for(threads, tasks, [&](std::int64_t task, int worker) {
    for (std::int64_t run = task * grain; run < std::min(sorted.runs, (task + 1) * grain); ++run) {
      prefetch_row(weight.at(sorted.row(std::min(run + ahead, sorted.runs - 1)), 0),
                   weight.column_stride, problem.width);
      const Destination row = weight.at(sorted.row(run), 0);
      if (copies == nullptr) {
        renorm_row(row.as(), problem);
        continue;
      }
      float* const copy = copies + ((tasks < threads ? task : worker) * problem.width);
      convert(row, weight.column_stride, copy, 1, problem.width);
      if (renorm_row(copy, problem)) convert(copy, 1, row, weight.column_stride, problem.width);
    }
  });
}

float dot_with_bag(const TableGradientProblem& problem, std::int64_t id, int bag) {
  const auto packed = [](const auto& rows, std::int64_t row, int left, int count, float* buffer) {
    const Source start = rows.at(row, left);
    if (start.is_f32() && rows.column_stride == 1) return start.as();
    convert(start, rows.column_stride, buffer, 1, count);
    return static_cast<const float*>(buffer);
  };
  numerics::TreeAccumulator<float, numerics::Add> blocks;
  for (int left = 0; left < problem.width; left += tree_block) {
    const int count = std::min(tree_block, problem.width - left);
    alignas(64) float buffers[2][tree_block];
    const float* const row = packed(problem.sample_weights.weight, id, left, count, buffers[0]);
    const float* const upstream = packed(problem.grad_y, bag, left, count, buffers[1]);
    blocks.push(tree_sum<float>(0, count, [=](std::int64_t c) { return upstream[c] * row[c]; }));
  }
  return blocks.total();
}

void dot_with_bags(const TableGradientProblem& problem, int threads) {
  const numerics::Lookup& lookup = problem.lookup;
  const Bags& bags = problem.bags;
  const numerics::Rows<const AnyFloat>& weight = problem.sample_weights.weight;
  const std::int64_t covered = problem.width == 0 ? 0 : bags.begin(bags.count);
  const int ahead = prefetch_distance(problem.width);
  parallel_ranges(
      threads, lookup.count, grain_for(problem.width), [&](std::int64_t at, std::int64_t end) {
        for (int bag = bags.find(at, 0, static_cast<int>(bags.count) - 1); at < end; ++at) {
          float gradient = 0;
          if (at < covered && lookup.is_term(lookup.ids[at])) {
            const std::int64_t soon = lookup.ids[std::min(at + ahead, covered - 1)];
            if (lookup.in_range(soon))
              prefetch_row(weight.at(soon, 0), weight.column_stride, problem.width);
            while (bags.begin(bag + 1) <= at) ++bag;
            gradient = dot_with_bag(problem, lookup.ids[at], bag);
          }
          problem.sample_weights.put(at, gradient);
        }
      });
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(renorm_rows);
HWY_EXPORT(dot_with_bags);

void renorm(const RenormProblem& problem, core::Workspace workspace) {
  const SortedIds sorted = sort_ids(problem.lookup, problem.lookup.count, workspace);
  const int threads = workspace.stream().threads;
  const bool in_place = problem.weight.data.is_f32() && problem.weight.column_stride == 1;
  auto* const copies = workspace.take<float>(
      in_place ? 0 : std::min<std::int64_t>(threads, problem.lookup.count) * problem.width);
  if (workspace.sizing() || problem.width == 0) return;
  DLOPS_DISPATCH(renorm_rows)(problem, sorted, copies, threads);
}

void sample_weight_gradient(const TableGradientProblem& problem, core::Workspace workspace) {
  if (!workspace.sizing()) DLOPS_DISPATCH(dot_with_bags)(problem, workspace.stream().threads);
}

}  // namespace dlops::cpu
#endif
