#include <limits>

#include "cpu/lstm/stepper.hpp"
#include "cpu/target.hpp"

namespace dlops::cpu {

namespace {

using numerics::ceil_div;

constexpr std::int64_t sums_size = std::int64_t{panel_rows} * panel_columns;

// Costs, in multiply-adds of one thread.
constexpr double team_cost = 1 << 17;  ///< starting the threads and waiting for them
constexpr double cell_cost = 48;       ///< of each sum
constexpr double cached_weight_cost = 1.5;
constexpr double far_weight_cost = 6;
constexpr double foreign_term_cost = 16;  ///< a row's element that another thread wrote
constexpr double cached_weights = 3 << 16;

double step_cost(const Stepper::Work& work, std::int64_t sample_parts, std::int64_t panel_parts) {
  const std::int64_t rows = ceil_div(work.batch.samples, sample_parts);
  double weights = 0;
  double cost = 0;
  for (int product = 0; product < work.products; ++product) {
    const StepWeights& each = work.weights[product][0];
    const std::int64_t columns = ceil_div(each.panels(), panel_parts) * panel_columns;
    weights += static_cast<double>(columns * each.terms);
    cost += static_cast<double>(rows * columns) * (each.terms + cell_cost);
    if (panel_parts > 1)
      cost += team_cost + (foreign_term_cost * static_cast<double>(rows * each.terms));
  }
  return cost + (static_cast<double>(ceil_div(rows, panel_rows)) * weights *
                 (weights > cached_weights ? far_weight_cost : cached_weight_cost));
}

}  // namespace

Stepper::Stepper(const Work& work, core::Workspace& workspace) : work_(work) {
  static_cast<void>(target_index());  // a bad DLOPS_CPU_TARGET must throw here, not on a worker
  plan(workspace.stream().threads);
  int most_terms = 0;
  std::int64_t packed_size = 0;
  for (int product = 0; product < work.products; ++product) {
    const StepWeights& weights = work.weights[product][0];
    most_terms = std::max(most_terms, weights.terms);
    tree_size_ = std::max(tree_size_, weights.tree_size());
    packed_size += work.directions * weights.panels() * weights.panel_size();
  }
  const std::int64_t largest_panel = std::int64_t{panel_columns} * most_terms;
  packs_late_ = work.batch.steps <= 1 && work.batch.samples <= panel_rows &&
                shares() * largest_panel <= packed_size;
  for (int product = 0; !packs_late_ && product < work.products; ++product) {
    const StepWeights& weights = work.weights[product][0];
    for (int direction = 0; direction < work.directions; ++direction)
      panels_[product][direction] = workspace.take<float>(weights.panels() * weights.panel_size());
  }
  zeros_ = workspace.take<float>(most_terms);
  share_size_ = sums_size + tree_size_ + (packs_late_ ? largest_panel : 0);
  share_memory_ = workspace.take<float>(shares() * share_size_);
  if (workspace.sizing()) return;
  std::fill_n(zeros_, most_terms, 0.0F);
  if (!packs_late_) pack();
}

void Stepper::plan(int threads) {
  const auto steps = static_cast<double>(work_.batch.steps);
  double best = steps * work_.directions * step_cost(work_, 1, 1);
  if (best <= team_cost) return;
  const int each = std::max(1, threads / work_.directions);
  const auto most_panels = static_cast<int>(
      std::max(work_.weights[0][0].panels(), work_.weights[work_.products - 1][0].panels()));
  const auto turns = static_cast<double>(ceil_div(work_.directions, threads));
  for (int parts = 1; parts <= std::min<std::int64_t>(each, work_.batch.samples); ++parts) {
    for (const int panel_parts : {1, std::min(each / parts, most_panels)}) {
      const double cost = team_cost + (steps * turns * step_cost(work_, parts, panel_parts));
      if (cost >= best) continue;
      best = cost;
      threads_ = threads;
      sample_parts_ = parts;
      panel_parts_ = panel_parts;
    }
  }
}

void Stepper::pack() const {
  for (int product = 0; product < work_.products; ++product) {
    const std::int64_t panels = work_.weights[product][0].panels();
    parallel_for(threads_, work_.directions * panels, [&](std::int64_t task, int) {
      const StepWeights& weights = work_.weights[product][task / panels];
      const std::int64_t panel = task % panels;
      pack_panel(weights, panel, panels_[product][task / panels] + (panel * weights.panel_size()));
    });
  }
}

Share Stepper::share(std::int64_t index) const {
  const std::int64_t samples = work_.batch.samples;
  const std::int64_t part = index / panel_parts_ % sample_parts_;
  return {static_cast<int>(index / (panel_parts_ * sample_parts_)), samples * part / sample_parts_,
          samples * (part + 1) / sample_parts_, index % panel_parts_,
          share_memory_ + (index * share_size_)};
}

void Stepper::multiply_block(const Share& share, int product, const float* const* rows,
                             const PanelSums& block) const {
  const StepWeights& weights = work_.weights[product][share.direction];
  float* const trees = share.memory + sums_size;
  float* const panel =
      packs_late_ ? trees + tree_size_
                  : panels_[product][share.direction] + (block.panel * weights.panel_size());
  if (packs_late_) pack_panel(weights, block.panel, panel);
  const std::int64_t columns = weights.order == StepWeights::Order::gate_columns
                                   ? panel_columns
                                   : weights.columns - (block.panel * panel_columns);
  multiply_panel({rows, block.rows, panel,
                  static_cast<int>(std::min<std::int64_t>(columns, panel_columns)), weights.terms,
                  block.sums, trees, work_.replayed});
}

}  // namespace dlops::cpu
