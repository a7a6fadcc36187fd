#include <array>
#include <cstdlib>
#include <limits>

#include "cpu/product/block.hpp"
#include "cpu/product/pairs.hpp"
#include "cpu/product/plan.hpp"
#include "cpu/product/small.hpp"

namespace dlops::cpu {

namespace {

using numerics::ceil_div;
using numerics::MixedProduct;
using numerics::round_up;

constexpr double serial_work = 1 << 18;  ///< multiply-adds that are not worth a second thread
constexpr std::int64_t few_columns = 128;
constexpr std::int64_t max_scratch_sums = 1 << 19;  ///< a block's sums, if they lie in scratch
constexpr std::int64_t most_small_floats = 1 << 16;
constexpr std::int64_t most_cached_elements = 1 << 23;
constexpr std::int64_t fewest_packed_sums = 2048;
constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();
constexpr std::int64_t max_split_outputs = 1 << 17;
/// What it costs to bring in an element of b and of a, in multiply-adds.
constexpr double b_cost = 48;
constexpr double a_cost = 24;
/// And to start a row of c, whose end's cache lines two threads' prefetchers fight over.
constexpr double row_cost = 16384;
constexpr double replay_cost = 8;  ///< of a multiply-add in Hopper's arithmetic

bool can_stream(std::int64_t rows, const Operand& b) {
  return rows <= max_streaming_rows && (b.row_stride == 1 || b.column_stride == 1);
}

bool suits_pairs(const MixedProduct& product) {
  const auto suits = [](const Operand& factor) {
    return factor.data.dtype == DType::bf16 &&
           (factor.row_stride == 1 || factor.column_stride == 1);
  };
  return suits(product.a) && suits(product.b) && has_fast_pairs();
}

/// Whether to pack b for pairs rather than stream it, which reads it sooner from memory.
bool repays_pairs(std::int64_t rows, std::int64_t b_elements) {
  return rows > (b_elements > most_cached_elements ? 2 : 1) * very_few_rows;
}

/// Vectors run along the columns, so those should be many, and adjacent in c.
bool should_transpose(const MixedProduct& product) {
  // Unless they nearly fill one, which for few terms costs less than to turn all of a.
  if (product.n > 9 && product.m > max_streaming_rows && product.k <= numerics::chain_terms &&
      product.a.column_stride == 1 && product.out.c.column_stride == 1) {
    return false;
  }
  if (std::min(product.m, product.n) <= max_streaming_rows) return product.n < product.m;
  // With its terms far apart, a costs more to pack than b, and few columns do not repay that.
  if (product.a.row_stride == 1 && product.b.row_stride == 1 && product.k > numerics::group_terms &&
      product.n < std::min(product.m, few_columns) && !suits_pairs(product)) {
    return true;
  }
  return std::abs(product.out.c.row_stride) < std::abs(product.out.c.column_stride);
}

/// An odd layout of c is written an element at a time.
std::int64_t scattering_cycles(const MixedProduct& product) {
  return product.n > 1 && product.out.c.column_stride != 1 ? 2 * product.m * product.n : 0;
}

/// What `multiply_small` spends on an item, if its buffer fits the cache.
std::int64_t small_cycles(const MixedProduct& product) {
  const auto [m, n, k] = std::array{product.m, product.n, product.k};
  if (SmallBuffer(m, n, k).size > most_small_floats) return never;
  const std::int64_t vectors = ceil_div(n, block_column_unit);
  // In a long chain each term waits for the last, however few the rows.
  const std::int64_t rows = k > 32 && vectors == 1 ? round_up(m, 8) : m + 1;
  std::int64_t cycles = vectors * ((k * rows * 5 / 8) + (2 * m) + 8);
  if (!product.a.data.is_f32()) cycles += m * k / 6;
  if (!product.b.data.is_f32()) cycles += n * k / 6;
  if (n > 1 && product.b.row_stride != 1)
    cycles += vectors * (product.b.column_stride == 1 ? ceil_div(k, 16) * 100 : k * 32);
  // A bias cannot be asked about, as one in scratch is null while sizing. A batch rarely has one.
  if (product.batch() == 1) {
    cycles += 60 * m;
  } else if (!sums_in_c(product.out, n)) {
    cycles += 60 * (is_one_run(product.out.c, n) ? 1 : m);
  }
  return cycles + scattering_cycles(product);
}

std::int64_t streaming_cycles(const MixedProduct& product) {
  if (!can_stream(product.m, product.b)) return never;
  const std::int64_t vectors = ceil_div(product.n, block_column_unit);
  const bool is_wide = product.b.row_stride == 1 && vectors > 1;
  const std::int64_t square = (is_wide ? 24 : 80) + (12 * product.m);  // of 16 columns by 16 terms
  return 300 + (100 * product.m) + (vectors * ((ceil_div(product.k, 16) * square) + 16)) +
         scattering_cycles(product);
}

/// Changes the plan to `multiply_small` where that fits, unless streaming is faster. It starts
/// sooner than packing.
bool prefer_small(Plan& plan, const MixedProduct& product) {
  if (product.batch() < plan.threads || product.k == 0 || product.k > numerics::group_terms ||
      std::max(product.m, product.n) > most_small_floats ||
      std::min({product.m, product.n, product.k}) > block_column_unit) {
    return false;
  }
  // Pairs that are rounded in the registers repay their packing even here.
  const numerics::MixedEpilogue& out = product.out;
  const bool may_round = out.c.data.dtype == DType::bf16 && out.c.column_stride == 1 &&
                         out.alpha == 1.0F && out.beta == 0.0F;
  if (product.batch() > 1 && !plan.transposes && product.m > max_streaming_rows &&
      product.m * product.n >= fewest_packed_sums && product.k <= numerics::chain_terms &&
      may_round && suits_pairs(product)) {
    return false;
  }
  const MixedProduct turned = product.transposed();
  const std::int64_t upright_cycles = small_cycles(product);
  const std::int64_t turned_cycles = small_cycles(turned);
  if (std::min(upright_cycles, turned_cycles) >=
      streaming_cycles(plan.transposes ? turned : product))
    return false;
  plan.is_small = true;
  plan.transposes = turned_cycles < upright_cycles;
  plan.block_rows = plan.transposes ? product.n : product.m;
  plan.block_columns = plan.transposes ? product.m : product.n;
  return true;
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
  const std::int64_t outputs = product.batch() * m * n;
  const double work =
      (static_cast<double>(outputs) + (b_cost / 4 * static_cast<double>(product.batch() * n))) *
      static_cast<double>(product.k + 8);
  plan.threads = work * (is_narrow(replayed) ? replay_cost : 1) < serial_work ? 1 : threads;
  if (!is_narrow(replayed) && prefer_small(plan, product)) return plan;
  plan.groups = std::max<std::int64_t>(1, ceil_div(product.k, numerics::group_terms));
  // The way is chosen whatever the target, so that the size of the scratch is too.
  const bool packs_for_pairs =
      !is_narrow(replayed) && suits_pairs(product) && repays_pairs(m, n * product.k);
  plan.pairs = packs_for_pairs && target_multiplies_pairs();
  plan.streams = !is_narrow(replayed) && !packs_for_pairs &&
                 can_stream(m, plan.transposes ? product.a : product.b);
  plan.sums_in_c = sums_in_c((plan.transposes ? product.transposed() : product).out, n);
  plan.reuses_sums = !is_narrow(replayed) && !plan.streams && !plan.sums_in_c && product.k > 0 &&
                     product.k <= numerics::chain_terms;
  plan.splits_groups = plan.threads > 1 && product.k >= std::int64_t{2} * numerics::group_terms &&
                       outputs <= max_split_outputs;

  const std::int64_t chain = std::clamp<std::int64_t>(product.k, 1, numerics::chain_terms);
  const std::int64_t widest =
      plan.streams ? max_block_columns
                   : std::min(max_block_columns, packed_b_elements / chain / 64 * 64);
  const std::int64_t fewest_column_blocks = ceil_div(n, widest);
  const bool uses_scratch = (!plan.sums_in_c && !plan.reuses_sums) || plan.groups > 1;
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
  const double each_row = a_cost + (row_cost / static_cast<double>(product.k + 8));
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
                          (static_cast<double>(candidate.block_columns) + each_row);
      if (cost < best_cost) {
        best_cost = cost;
        plan = candidate;
      }
    }
  }
  return plan;
}

}  // namespace dlops::cpu
