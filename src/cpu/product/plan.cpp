#include <cstdlib>
#include <limits>

#include "cpu/product/block.hpp"
#include "cpu/product/plan.hpp"

namespace dlops::cpu {

namespace {

using numerics::ceil_div;
using numerics::MixedProduct;
using numerics::round_up;

constexpr double serial_work = 1 << 18;  ///< multiply-adds that are not worth a second thread
constexpr std::int64_t max_block_columns = 4096;
constexpr std::int64_t max_scratch_sums = 1 << 19;  ///< a block's sums, if they lie in scratch
constexpr std::int64_t max_split_outputs = 1 << 17;
/// What it costs to bring in an element of b and of a, in multiply-adds.
constexpr double b_cost = 48;
constexpr double a_cost = 24;
constexpr double replay_cost = 8;  ///< of a multiply-add in Hopper's arithmetic

bool can_stream(std::int64_t rows, const Operand& b) {
  return rows <= max_streaming_rows && (b.row_stride == 1 || b.column_stride == 1);
}

/// Vectors run along the columns, so those should be many, and adjacent in c.
bool should_transpose(const MixedProduct& product) {
  if (std::min(product.m, product.n) <= max_streaming_rows) return product.n < product.m;
  return std::abs(product.out.c.row_stride) < std::abs(product.out.c.column_stride);
}

void cut(Plan& plan, std::int64_t m, std::int64_t n, std::int64_t row_blocks,
         std::int64_t column_blocks) {
  plan.block_rows = row_blocks == 1 ? m : round_up(ceil_div(m, row_blocks), block_row_unit);
  plan.block_columns =
      round_up(column_blocks == 1 ? n : ceil_div(n, column_blocks), block_column_unit);
  plan.row_blocks = row_blocks == 1 ? 1 : ceil_div(m, plan.block_rows);
  plan.column_blocks = column_blocks == 1 ? 1 : ceil_div(n, plan.block_columns);
}

}  // namespace

Plan plan_product(const MixedProduct& product, DType replayed, int threads) {
  Plan plan{};
  plan.transposes = should_transpose(product);
  const std::int64_t m = plan.transposes ? product.n : product.m;
  const std::int64_t n = plan.transposes ? product.m : product.n;
  const auto& c = product.out.c;
  const std::int64_t outputs = product.batch() * m * n;
  const double work =
      (static_cast<double>(outputs) + (b_cost / 4 * static_cast<double>(product.batch() * n))) *
      static_cast<double>(product.k + 8);
  plan.threads = work * (is_narrow(replayed) ? replay_cost : 1) < serial_work ? 1 : threads;
  plan.groups = std::max<std::int64_t>(1, ceil_div(product.k, numerics::group_terms));
  plan.streams = !is_narrow(replayed) && can_stream(m, plan.transposes ? product.a : product.b);
  plan.sums_in_c = c.data.is_f32() && product.out.beta == 0.0F &&
                   (n == 1 || (plan.transposes ? c.row_stride : c.column_stride) == 1);
  plan.splits_groups = plan.threads > 1 && product.k >= std::int64_t{2} * numerics::group_terms &&
                       outputs <= max_split_outputs;

  const std::int64_t chain = std::clamp<std::int64_t>(product.k, 1, numerics::chain_terms);
  const std::int64_t widest =
      plan.streams ? max_block_columns
                   : std::min(max_block_columns, packed_b_elements / chain / 64 * 64);
  const std::int64_t fewest_column_blocks = ceil_div(n, widest);
  const bool uses_scratch = !plan.sums_in_c || plan.groups > 1;
  const std::int64_t fewest_row_blocks =
      uses_scratch
          ? ceil_div(m * std::min(round_up(n, block_column_unit), widest), max_scratch_sums)
          : 1;
  cut(plan, m, n, fewest_row_blocks, fewest_column_blocks);
  if (plan.threads == 1) return plan;

  // Of the cuts that give every thread work, take the one whose busiest thread ends first.
  const std::int64_t copies = product.batch() * (plan.splits_groups ? plan.groups : 1);
  const std::int64_t most_column_blocks =
      std::min(fewest_column_blocks + threads, ceil_div(n, block_column_unit));
  double best_cost = std::numeric_limits<double>::infinity();
  Plan candidate = plan;
  for (std::int64_t column_blocks = fewest_column_blocks; column_blocks <= most_column_blocks;
       ++column_blocks) {
    const std::int64_t to_fill =
        std::max(fewest_row_blocks, ceil_div(threads, copies * column_blocks));
    for (const std::int64_t row_blocks : {to_fill, 2 * to_fill}) {
      cut(candidate, m, n, plan.streams ? 1 : row_blocks, column_blocks);
      const std::int64_t rounds =
          ceil_div(copies * candidate.row_blocks * candidate.column_blocks, threads);
      const double cost = static_cast<double>(rounds) *
                          (static_cast<double>(candidate.block_rows) + b_cost) *
                          (static_cast<double>(candidate.block_columns) + a_cost);
      if (cost < best_cost) {
        best_cost = cost;
        plan = candidate;
      }
    }
  }
  return plan;
}

}  // namespace dlops::cpu
