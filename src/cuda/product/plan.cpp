#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <vector>

#include "cuda/product/cost.hpp"
#include "cuda/product/plan.hpp"
#include "cuda/product/quads.hpp"
#include "cuda/product/recent_plans.hpp"
#include "cuda/runtime/stream.hpp"
#include "dlops/core/error.hpp"

namespace dlops::cuda {

namespace {

using numerics::ceil_div;
using numerics::Product;

constexpr std::int64_t max_positions = std::numeric_limits<int>::max();
/// Partial sums may take this much, or as much as the operands do.
constexpr double always_affordable_floats = 1 << 24;

/// The flat tiles are wide, so few rows suit them, and two of them beat a square one that is not
/// full if the product is long. Otherwise stores should run along c's rows.
bool should_transpose(const Product& product) {
  if (std::min(product.m, product.n) <= (product.k > 1024 ? 31 : 16)) return product.n < product.m;
  return std::abs(product.out.c.row_stride) < std::abs(product.out.c.column_stride);
}

/// The best way to fetch an operand, if it has a tile's worth of rows.
Fetch best_fetch(const numerics::Matrix<const float>& operand, std::int64_t rows,
                 std::int64_t terms) {
  if (has_aligned_quads(operand.transposed(), rows)) return Fetch::row_quads;
  if (operand.row_stride == 1) return Fetch::rows;
  if (has_aligned_quads(operand, terms)) return Fetch::term_quads;
  return operand.column_stride == 1 ? Fetch::terms : Fetch::any;
}

bool serves(Fetch compiled, Fetch best) {
  return compiled == best || compiled == Fetch::any ||
         (compiled == Fetch::rows && best == Fetch::row_quads) ||
         (compiled == Fetch::terms && best == Fetch::term_quads);
}

/// All that the choice of a plan depends on.
struct Shape {
  std::int64_t m, n, k, batch;
  int gpu;
  Fetch a, b;
  bool transposes;

  bool operator==(const Shape&) const = default;
};

inline Shape shape_of(const Product& product, const Gpu& gpu) {
  const Fetch a = best_fetch(product.a, product.m, product.k);
  const Fetch b = best_fetch(product.b, product.n, product.k);
  if (should_transpose(product))
    return {product.n, product.m, product.k, product.batch(), gpu.index, b, a, true};
  return {product.m, product.n, product.k, product.batch(), gpu.index, a, b, false};
}

/// Null if the tile has no kernel for these operands.
const TileKernel* kernel_for(const Strategy& strategy, const Shape& shape) {
  const Fetch a = shape.m < strategy.rows ? Fetch::any : shape.a;
  const Fetch b = shape.n < strategy.columns ? Fetch::any : shape.b;
  for (const TileKernel& kernel : tile_kernels()) {
    if (kernel.rows == strategy.rows && kernel.columns == strategy.columns &&
        serves(kernel.fetches.a, a) && serves(kernel.fetches.b, b))
      return &kernel;
  }
  return nullptr;
}

std::optional<Plan> fit(const Strategy& strategy, const Shape& shape, const Gpu& gpu) {
  const TileKernel* const kernel = kernel_for(strategy, shape);
  if (kernel == nullptr) return {};
  const std::int64_t tiles =
      shape.batch * ceil_div(shape.m, strategy.rows) * ceil_div(shape.n, strategy.columns);
  const Parts parts = parts_of(strategy.split, shape.k);
  if (strategy.split != Split::none) {
    const auto [m, n, k] = std::array{static_cast<double>(shape.m), static_cast<double>(shape.n),
                                      static_cast<double>(shape.k)};
    const auto batch = static_cast<double>(shape.batch);
    if (parts.count == 1 || static_cast<double>(parts.count) * m * n * batch >
                                std::max(always_affordable_floats, (m + n) * k * batch))
      return {};
  }
  if (tiles > max_positions / parts.chains) return {};
  const int slots = blocks_per_multiprocessor(*kernel, gpu);
  if (slots == 0) return {};
  if (!strategy.balanced) return Plan{kernel, strategy.split, shape.transposes, slots, 0};

  // Each sharing block needs a unit's worth of chains, or it would have to wait before it gives.
  const std::int64_t filled =
      std::min({std::int64_t{slots}, tiles * parts.chains / parts.chains_each / gpu.multiprocessors,
                std::int64_t{(counter_count - first_handover_flag) / gpu.multiprocessors}});
  if (parts.chains_each == 1 || filled == 0) return {};
  return Plan{kernel, strategy.split, shape.transposes, slots,
              static_cast<int>(filled) * gpu.multiprocessors};
}

Plan search(const Shape& shape, const Gpu& gpu) {
  std::optional<Plan> best;
  double best_time = std::numeric_limits<double>::infinity();
  for (const Strategy& strategy : strategies()) {
    const std::optional<Plan> plan = fit(strategy, shape, gpu);
    if (!plan) continue;
    if (const double time = estimate(*plan, {shape.m, shape.n, shape.k, shape.batch}, gpu);
        !best || time < best_time) {
      best_time = time;
      best = plan;
    }
  }
  if (!best) {
    throw Unsupported(
        fmt::format("a batch of {} products of {} x {} x {} needs more than 2^31 tiles and chains",
                    shape.batch, shape.m, shape.n, shape.k));
  }
  return *best;
}

}  // namespace

std::string Strategy::name() const {
  constexpr std::array split_names{"", ".groups", ".chains"};
  return fmt::format("{}x{}{}{}", rows, columns, split_names.at(static_cast<std::size_t>(split)),
                     balanced ? ".balanced" : "");
}

const std::vector<Strategy>& strategies() {
  static const auto* const all = [] {
    auto* list = new std::vector<Strategy>;
    for (const TileKernel& kernel : tile_kernels()) {
      const auto add = [&](Split split, bool balanced) {
        const Strategy strategy{kernel.rows, kernel.columns, split, balanced};
        if (std::ranges::count(*list, strategy) == 0) list->push_back(strategy);
      };
      for (const Split split : {Split::none, Split::groups, Split::chains}) {
        add(split, false);
        // Only with large tiles does a last, half-empty round of blocks cost much.
        if (split != Split::chains && kernel.rows >= 64) add(split, true);
      }
    }
    return list;
  }();
  return *all;
}

bool fits(const Strategy& strategy, const Gpu& gpu) {
  return std::ranges::any_of(tile_kernels(), [&](const TileKernel& kernel) {
    return kernel.rows == strategy.rows && kernel.columns == strategy.columns &&
           blocks_per_multiprocessor(kernel, gpu) > 0;
  });
}

std::optional<Plan> plan_with(const Strategy& strategy, const Product& product, const Gpu& gpu) {
  return fit(strategy, shape_of(product, gpu), gpu);
}

const Plan& best_plan(const Product& product, const Gpu& gpu) {
  const Shape shape = shape_of(product, gpu);
  return recent_plan(shape, {shape.m, shape.n, shape.k, shape.batch},
                     [&] { return search(shape, gpu); });
}

}  // namespace dlops::cuda
