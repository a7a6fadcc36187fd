#include "cuda/product/tensor/plan.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace dlops::cuda::tensor {

namespace {

using numerics::ceil_div;
using numerics::MixedProduct;

/// The copy engine's coordinates have 32 bits, and a tile may reach past the matrix.
constexpr std::int64_t largest_size = (std::int64_t{1} << 31) - 8192;
constexpr std::int64_t most_split_sums = 1 << 25;

/// A multiprocessor's times, in nanoseconds.
struct TileCost {
  Instruction instruction;
  int rows, columns;
  double start;
  double latency;  ///< for each step of the longest unit
  double step;
  double unit, loose_unit;  ///< to store it, where the result's rows are aligned and where not
};

// The constants are what benchmarks/fit_tensor_costs.py prints.
constexpr double load = 1.496;
constexpr double finish = 1041;
constexpr double finish_float = 0.6017;
constexpr std::array tile_costs{
    TileCost{Instruction::wgmma, 128, 256, 1360, 0.1109, 553.3, 2363, 5311},
    TileCost{Instruction::wgmma, 128, 192, 1773, 0.07884, 416.2, 1686, 4063},
    TileCost{Instruction::wgmma, 128, 128, 1930, 15.7, 286.7, 1223, 2970},
    TileCost{Instruction::wgmma, 64, 128, 1707, 67.91, 120.9, 1142, 2758},
    TileCost{Instruction::wgmma, 64, 64, 1820, 71, 78.11, 805.7, 1762},
    TileCost{Instruction::mma, 128, 128, 2242, 170.4, 1102, 1849, 5359},
    TileCost{Instruction::mma, 32, 64, 2496, 180.5, 171.6, 638.1, 1092},
    TileCost{Instruction::mma, 16, 32, 2542, 52.03, 100.9, 634.1, 1262}};

/// Without what every plan takes alike.
double nanoseconds(const Plan& plan, const MixedProduct& product, const Gpu& gpu) {
  const TileKernel& tile = *plan.kernel;
  const TileCost& cost = *std::ranges::find_if(tile_costs, [&](const TileCost& each) {
    return each.instruction == tile.instruction && each.rows == tile.rows &&
           each.columns == tile.columns;
  });
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const std::int64_t parts = plan.splits ? group_count(product) : 1;
  const std::int64_t tiles = tile_count(tile.rows, tile.columns, product);
  const double all_steps = real(ceil_div(product.k, step_terms));
  const double longest = plan.splits ? group_steps : all_steps;
  const double whole = real(ceil_div(tiles * (parts - 1), gpu.multiprocessors));
  const double units = real(ceil_div(tiles * parts, gpu.multiprocessors));
  const double steps =
      (whole * longest) + ((units - whole) * (all_steps - (real(parts - 1) * longest)));
  const bool is_loose = product.n % 8 != 0 && !plan.splits;
  const double computing = (longest * cost.latency) + (steps * cost.step) +
                           (units * (is_loose ? cost.loose_unit : cost.unit));
  const std::int64_t lines = std::min<std::int64_t>(tile.rows, product.m) +
                             std::min<std::int64_t>(tile.columns, product.n);
  const double loading = load * real(tiles) * all_steps * real(lines) / gpu.multiprocessors;
  const double sums =
      real(product.batch() * product.m * product.n) * real(parts) / gpu.multiprocessors;
  return cost.start +
         std::cbrt((computing * computing * computing) + (loading * loading * loading)) +
         (plan.splits ? finish + (sums * finish_float) : 0);
}

}  // namespace

std::string Plan::name() const {
  return fmt::format("{}.{}x{}{}", kernel->instruction == Instruction::wgmma ? "wgmma" : "mma",
                     kernel->rows, kernel->columns, splits ? ".groups" : "");
}

std::string_view objection(const Plan& plan, const MixedProduct& product, const Gpu& gpu) {
  if (plan.kernel->instruction == Instruction::wgmma && !gpu.is_hopper())
    return "it needs a Hopper GPU";
  if (std::max({product.m, product.n, product.k,
                tile_count(plan.kernel->rows, plan.kernel->columns, oriented(product))}) >
      largest_size)
    return "it takes no size, and no number of tiles, past 2,147,475,456";
  if (!plan.splits) return {};
  if (group_count(product) < 2) return "the product has only one group of terms";
  return product.batch() * product.m * product.n > most_split_sums / group_count(product)
             ? "the groups' sums would take too much scratch"
             : "";
}

Plan best_plan(const MixedProduct& given, const Gpu& gpu) {
  const MixedProduct product = oriented(given);
  Plan best{mma_kernels().data(), false};
  double least = std::numeric_limits<double>::infinity();
  for (const auto kernels : {wgmma_kernels(), mma_kernels()}) {
    for (const TileKernel& kernel : kernels) {
      for (const bool splits : {false, true}) {
        const Plan plan{&kernel, splits};
        if ((splits && group_count(product) < 2) || !objection(plan, product, gpu).empty())
          continue;
        if (const double cost = nanoseconds(plan, product, gpu); cost < least) {
          least = cost;
          best = plan;
        }
      }
    }
  }
  return best;
}

}  // namespace dlops::cuda::tensor
