#include "cuda/product/tensor/plan.hpp"

#include <fmt/core.h>
#include <limits>

namespace dlops::cuda::tensor {

namespace {

using numerics::ceil_div;
using numerics::MixedProduct;

/// The copy engine's coordinates have 32 bits, and a tile may reach past the matrix.
constexpr std::int64_t largest_size = (std::int64_t{1} << 31) - 8192;
constexpr std::int64_t most_split_sums = 1 << 25;

// In cycles of an H100, and bytes for each.
constexpr double products_per_cycle = 2048;
constexpr double multiprocessor_bandwidth = 64;
constexpr double cache_bandwidth = 5600;
constexpr double unit_cycles = 500;
constexpr double outputs_per_cycle = 16;
constexpr double launch_cycles = 3000;
constexpr double split_sums_per_cycle = 300;

double cycles(const Plan& plan, const MixedProduct& product, const Gpu& gpu) {
  const TileKernel& tile = *plan.kernel;
  const std::int64_t parts = plan.splits ? group_count(product) : 1;
  const std::int64_t units = tile_count(tile.rows, tile.columns, product) * parts;
  const auto terms = static_cast<double>(
      numerics::round_up(plan.splits ? numerics::group_terms : product.k, step_terms));
  const auto term_bytes =
      static_cast<double>(2 * (std::min<std::int64_t>(tile.rows, product.m) +
                               std::min<std::int64_t>(tile.columns, product.n)));
  const double area = tile.rows * tile.columns;
  const double unit =
      (terms * std::max(area / products_per_cycle * (tile.instruction == Instruction::mma ? 3 : 1),
                        term_bytes / multiprocessor_bandwidth)) +
      unit_cycles + (area / outputs_per_cycle);
  const double products =
      std::max(static_cast<double>(ceil_div(units, gpu.multiprocessors)) * unit,
               static_cast<double>(units) * terms * term_bytes / cache_bandwidth);
  const auto sums = static_cast<double>(parts * product.batch() * product.m * product.n);
  return products + (plan.splits ? launch_cycles + (sums / split_sums_per_cycle) : 0);
}

}  // namespace

std::string Plan::name() const {
  return fmt::format("{}.{}x{}{}", kernel->instruction == Instruction::wgmma ? "wgmma" : "mma",
                     kernel->rows, kernel->columns, splits ? ".groups" : "");
}

std::string_view objection(const Plan& plan, const MixedProduct& product, const Gpu& gpu) {
  if (plan.kernel->instruction == Instruction::wgmma && !gpu.is_hopper)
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
        if (const double cost = cycles(plan, product, gpu); cost < least) {
          least = cost;
          best = plan;
        }
      }
    }
  }
  return best;
}

}  // namespace dlops::cuda::tensor
