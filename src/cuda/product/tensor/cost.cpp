#include "cuda/product/tensor/cost.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "cuda/product/tensor/feeding.hpp"

namespace dlops::cuda::tensor {

namespace {

/// A multiprocessor's times, in nanoseconds.
struct TileTimes {
  Instruction instruction;
  int rows, columns;
  double start;
  double latency;  ///< for each step of the longest unit
  double step;
  double unit, loose_unit;  ///< to store it, where the result's rows are aligned and where not
  double term_line, row_line, straddling_line, crowded_line;  ///< to fetch each: see Feed
};

// The constants are what benchmarks/fit_tensor_costs.py prints.
constexpr double load = 1.496;
constexpr double finishing = 1041;
constexpr double finishing_float = 0.6017;
constexpr double copying = 1500;
constexpr double copying_factor = 0.16;
constexpr std::array tile_times{
    TileTimes{Instruction::wgmma, 128, 256, 1360, 0.1109, 553.3, 2363, 5311, 0.5, 0.5, 1.5, 0.05},
    TileTimes{Instruction::wgmma, 128, 192, 1773, 0.07884, 416.2, 1686, 4063, 0.5, 0.5, 1.5, 0.05},
    TileTimes{Instruction::wgmma, 128, 128, 1930, 15.7, 286.7, 1223, 2970, 0.5, 0.5, 1.5, 0.05},
    TileTimes{Instruction::wgmma, 64, 128, 1707, 67.91, 120.9, 1142, 2758, 0.5, 0.5, 1.5, 0.05},
    TileTimes{Instruction::wgmma, 64, 64, 1820, 71, 78.11, 805.7, 1762, 0.5, 0.5, 1.5, 0.05},
    TileTimes{Instruction::mma, 128, 128, 2242, 170.4, 1102, 1849, 5359, 0.5, 0.5, 0.5, 0.005},
    TileTimes{Instruction::mma, 32, 64, 2496, 180.5, 171.6, 638.1, 1092, 0.5, 0.5, 0.5, 0.005},
    TileTimes{Instruction::mma, 16, 32, 2542, 52.03, 100.9, 634.1, 1262, 0.5, 0.5, 0.5, 0.005},
    TileTimes{Instruction::unaligned, 16, 8, 1500, 40, 60, 200, 200, 0.5, 0.5, 0.1, 0.001}};

}  // namespace

double nanoseconds(const Plan& plan, const numerics::MixedProduct& product, const Gpu& gpu) {
  using numerics::ceil_div;
  const TileKernel& tile = *plan.kernel;
  const TileTimes& cost = *std::ranges::find_if(tile_times, [&](const TileTimes& each) {
    return each.instruction == tile.instruction && each.rows == tile.rows &&
           each.columns == tile.columns;
  });
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const auto shared_out = [&](double total) { return total / gpu.multiprocessors; };
  const std::int64_t parts = plan.splits ? group_count(product) : 1;
  const std::int64_t tiles = tile_count(tile.rows, tile.columns, product);
  const double all_steps = real(ceil_div(product.k, step_terms));
  const double longest = plan.splits ? group_steps : all_steps;
  const double whole = real(ceil_div(tiles * (parts - 1), gpu.multiprocessors));
  const double units = real(ceil_div(tiles * parts, gpu.multiprocessors));
  const double steps =
      (whole * longest) + ((units - whole) * (all_steps - (real(parts - 1) * longest)));
  const bool is_loose = product.n % 8 != 0 && !plan.splits;
  const double computing = (longest * cost.latency) + (steps * cost.step);
  const double storing = units * (is_loose ? cost.loose_unit : cost.unit);

  // Crowded lines queue in the cache, behind those of all the other busy multiprocessors.
  const double busy = real(std::min<std::int64_t>(tiles * parts, gpu.multiprocessors));
  const Feeding feeding = feeding_of(plan, product, gpu);
  double fetching = 0;
  double copied_rows = 0;
  for (const auto& [feed, rows] : {std::pair{feeding.a, product.m}, {feeding.b, product.n}}) {
    fetching += steps * ((feed.lines * (feed.along_terms ? cost.term_line : cost.row_line)) +
                         (feed.straddling * cost.straddling_line) +
                         (feed.crowded * busy * cost.crowded_line));
    if (feed.is_copied) copied_rows += real(product.batch()) * real(rows);
  }
  const std::int64_t lines = std::min<std::int64_t>(tile.rows, product.m) +
                             std::min<std::int64_t>(tile.columns, product.n);
  const double loading = load * shared_out(real(tiles) * all_steps * real(lines));
  const double sums = shared_out(real(product.batch() * product.m * product.n) * real(parts));
  const auto cubed = [](double time) { return time * time * time; };
  return cost.start + std::cbrt(cubed(computing + storing) + cubed(fetching) + cubed(loading)) +
         (plan.splits ? finishing + (sums * finishing_float) : 0) +
         (copied_rows > 0 ? copying + (shared_out(copied_rows * real(product.k)) * copying_factor) : 0);
}

}  // namespace dlops::cuda::tensor
