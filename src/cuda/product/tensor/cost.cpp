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
constexpr double load = 1.429;
constexpr double finishing = 1082;
constexpr double finishing_float = 0.4293;
constexpr double copying = 1312;
constexpr double copying_factor = 0.1621;
constexpr std::array tile_times{
TileTimes{Instruction::wgmma, 128, 256, 1.088, 0.1026, 539.5, 2612, 3837, 0.8791, 1.031, 0.184, 0.08533},
TileTimes{Instruction::wgmma, 128, 192, 423.7, 0.07226, 396.2, 1969, 3037, 0.7414, 0.8152, 0.6034, 0.07974},
TileTimes{Instruction::wgmma, 128, 128, 803.2, 0.03614, 268.5, 1362, 2255, 0.585, 0.6925, 0.8275, 0.06775},
TileTimes{Instruction::wgmma, 64, 128, 914.1, 12.23, 123.9, 1074, 1995, 0.6793, 0.9441, 0.7214, 0.0533},
TileTimes{Instruction::wgmma, 64, 64, 952.3, 56.52, 60.89, 767.5, 1336, 0.4141, 0.978, 0.9209, 0.03342},
TileTimes{Instruction::mma, 128, 128, 0.4348, 462, 670.9, 2431, 4639, 3.425, 2.54, 0.002018, 0.0001299},
TileTimes{Instruction::mma, 32, 64, 1451, 174.5, 154.2, 500.7, 875.1, 1.768, 1.576, 0.3602, 0.003499},
TileTimes{Instruction::mma, 16, 32, 1542, 44.19, 83.95, 578.5, 1035, 1.277, 0.9763, 0.6846, 0.004322},
TileTimes{Instruction::gathered, 16, 8, 982.8, 473.4, 78.36, 134.5, 120.4, 4.664, 1.914, 0.004503, 0.02052},
TileTimes{Instruction::relayed, 16, 8, 0.8799, 39.31, 115.3, 1867, 1939, 2.988, 0.8561, 1.296, 0.01246}};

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
         (copied_rows > 0 ? copying + (shared_out(copied_rows * real(product.k)) * copying_factor)
                          : 0);
}

}  // namespace dlops::cuda::tensor
