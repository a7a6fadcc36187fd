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
constexpr double load = 1.433;
constexpr double finishing = 1125;
constexpr double finishing_float = 0.4261;
constexpr double copying = 1332;
constexpr double copying_factor = 0.1579;
constexpr std::array tile_times{TileTimes{Instruction::wgmma, 128, 256, 0.5485, 0.1331, 540, 2601,
                                          3512, 0.9647, 1.025, 0.01001, 0.09793},
                                TileTimes{Instruction::wgmma, 128, 192, 357.6, 0.125, 396.2, 2017,
                                          2836, 0.9325, 0.9368, 0.4023, 0.09363},
                                TileTimes{Instruction::wgmma, 128, 128, 787.6, 0.04551, 265.9, 1348,
                                          2119, 0.7053, 0.8038, 0.8143, 0.0889},
                                TileTimes{Instruction::wgmma, 64, 128, 960.2, 0.04772, 134.1, 1013,
                                          1815, 0.7885, 1.045, 0.6006, 0.07033},
                                TileTimes{Instruction::wgmma, 64, 64, 1078, 17.89, 97.1, 630.8,
                                          1191, 0.5091, 1.029, 0.8106, 0.07694},
                                TileTimes{Instruction::mma, 128, 128, 0.6184, 392.9, 771.9, 2252,
                                          4264, 2.889, 0.007745, 0.006069, 0.07641},
                                TileTimes{Instruction::mma, 32, 64, 1481, 168.5, 161.2, 450.8,
                                          839.2, 1.703, 1.605, 0.31, 2.885e-05},
                                TileTimes{Instruction::mma, 16, 32, 1578, 39.04, 89.42, 536.9,
                                          979.8, 0.9805, 0.8932, 0.7865, 0.003342},
                                TileTimes{Instruction::gathered, 16, 8, 956.2, 474.6, 46.65, 172.6,
                                          165.9, 4.793, 1.895, 0.002418, 0.01571},
                                TileTimes{Instruction::relayed, 16, 8, 0.1463, 0.01984, 148.7, 1888,
                                          1954, 3.996, 0.9891, 0.9435, 0.009159}};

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
