#include "cuda/product/tensor/plan.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "cuda/product/recent_plans.hpp"
#include "cuda/product/tensor/cost.hpp"
#include "cuda/product/tensor/feeding.hpp"

namespace dlops::cuda::tensor {

namespace {

using numerics::MixedProduct;

/// The copy engine's coordinates have 32 bits, and a tile may reach past the matrix.
constexpr std::int64_t largest_size = (std::int64_t{1} << 31) - 8192;
constexpr std::int64_t most_split_sums = 1 << 25;

/// For a batch whose matrices have few terms, and are thin or have rows that no tile stores whole.
/// The cost model knows single products, whose blocks are too few for their start to count.
bool suits_direct(const Plan& direct, const MixedProduct& given, const Gpu& gpu) {
  if (given.batch() == 1 || !objection(direct, given, gpu).empty()) return false;
  const MixedProduct product = direct.orient(given);
  const std::int64_t tiles = tile_count(direct.kernel->rows, direct.kernel->columns, product);
  if (2 * tiles < gpu.multiprocessors) return false;
  const bool is_loose = product.n % 8 != 0 && product.n > 8;
  if (std::min(product.m, product.n) > 40) return is_loose && product.k <= 32;
  // A warp waits for each step's loads, which only many warps hide.
  return product.k <= std::clamp<std::int64_t>(tiles / 8, 32, is_loose ? 256 : 64);
}

Plan search(const MixedProduct& given, const Gpu& gpu) {
  if (const Plan direct{direct_kernels().data(), false}; suits_direct(direct, given, gpu))
    return direct;
  Plan best{mma_kernels().data(), false};
  double least = std::numeric_limits<double>::infinity();
  for (const TileKernel& kernel : tile_kernels()) {
    if (kernel.instruction == Instruction::direct) continue;
    for (const bool splits : {false, true}) {
      const Plan plan{&kernel, splits};
      if ((splits && group_count(given) < 2) || !objection(plan, given, gpu).empty()) continue;
      if (const double cost = nanoseconds(plan, plan.orient(given), gpu); cost < least) {
        least = cost;
        best = plan;
      }
    }
  }
  return best;
}

}  // namespace

std::span<const TileKernel> tile_kernels() {
  static const std::vector<TileKernel> all = [] {
    std::vector<TileKernel> kernels;
    for (const auto some : {wgmma_kernels(), mma_kernels(),
                            std::span<const TileKernel>(raw_kernels), direct_kernels()})
      kernels.insert(kernels.end(), some.begin(), some.end());
    return kernels;
  }();
  return all;
}

MixedProduct Plan::orient(const MixedProduct& product) const {
  if (!is_raw(*kernel)) return oriented(product);
  const bool is_direct = kernel->instruction == Instruction::direct;
  const MixedProduct upright = is_direct ? oriented(product) : product;
  // Its lanes store along a row, which may be a column of c only if that wastes few sectors.
  if (is_direct && upright.n > 8) return upright;
  const MixedProduct turned = upright.transposed();
  const auto tiles = [&](const MixedProduct& each) {
    return tile_count(kernel->rows, kernel->columns, each);
  };
  return tiles(turned) < tiles(upright) ? turned : upright;
}

std::string Plan::name() const {
  constexpr std::array instructions{"wgmma", "mma", "gathered", "relayed", "direct"};
  return fmt::format("{}.{}x{}{}", instructions.at(static_cast<std::size_t>(kernel->instruction)),
                     kernel->rows, kernel->columns, splits ? ".groups" : "");
}

std::string describe(const Plan& plan, const MixedProduct& given, const Gpu& gpu) {
  const MixedProduct product = plan.orient(given);
  const auto words = [](const Feed& feed, std::int64_t rows) {
    return fmt::format("{} rows {} along {}, {} lines a step ({} straddling, {} crowded)", rows,
                       feed.is_copied ? "copied" : "in place", feed.along_terms ? "terms" : "rows",
                       feed.lines, feed.straddling, feed.crowded);
  };
  const Feeding feeding = feeding_of(plan, product, gpu);
  return fmt::format("{}; {}; {}", plan.name(), words(feeding.a, product.m),
                     words(feeding.b, product.n));
}

std::string_view objection(const Plan& plan, const MixedProduct& product, const Gpu& gpu) {
  if (plan.kernel->instruction == Instruction::wgmma && !gpu.is_hopper())
    return "it needs a Hopper GPU";
  if (std::max({product.m, product.n, product.k,
                tile_count(plan.kernel->rows, plan.kernel->columns, plan.orient(product))}) >
      largest_size)
    return "it takes no size, and no number of tiles, past 2,147,475,456";
  if (plan.kernel->instruction == Instruction::direct && group_count(product) > 1)
    return "it takes at most 4,096 terms";
  if (!plan.splits) return {};
  if (group_count(product) < 2) return "the product has only one group of terms";
  return product.batch() * product.m * product.n > most_split_sums / group_count(product)
             ? "the groups' sums would take too much scratch"
             : "";
}

Plan best_plan(const MixedProduct& given, const Gpu& gpu) {
  const auto& [m, n, k, outer_batch, inner_batch, a, b, out, factors] = given;
  const auto kind_of = [&](const Operand& operand) -> std::int64_t {
    const std::uint64_t others = reinterpret_cast<std::uintptr_t>(operand.data.raw) / 2 |
                                 operand.inner_batch_stride | operand.outer_batch_stride;
    const bool descends = operand.inner_batch_stride < 0 || operand.outer_batch_stride < 0;
    return operand.data.dtype != factors ? 0 : (others % 8 != 0 || descends ? 1 : 2);
  };
  const std::array<std::int64_t, 13> key{m,
                                         n,
                                         k,
                                         given.batch(),
                                         a.row_stride,
                                         a.column_stride,
                                         b.row_stride,
                                         b.column_stride,
                                         out.c.row_stride,
                                         out.c.column_stride,
                                         kind_of(a),
                                         kind_of(b),
                                         gpu.index + 1};
  return recent_plan(key, {m, n, k, given.batch()}, [&] { return search(given, gpu); });
}

}  // namespace dlops::cuda::tensor
