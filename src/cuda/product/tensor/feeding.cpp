#include "cuda/product/tensor/feeding.hpp"

#include <bit>

namespace dlops::cuda::tensor {

namespace {

constexpr std::int64_t cache_line_factors = 64;
constexpr std::int64_t least_partners = 10;
constexpr std::int64_t least_turned_terms = 512;
constexpr double least_steps = 24;

/// `partners` is how many tiles read each of the operand's elements.
Feed feed_of(const Operand& operand, std::int64_t rows, int tile_rows, std::int64_t partners,
             const Plan& plan, const numerics::MixedProduct& product, const Gpu& gpu) {
  const std::int64_t terms = product.k;
  const Instruction instruction = plan.kernel->instruction;
  Feed feed{};
  if (is_raw(*plan.kernel)) {
    feed.along_terms = has_packed_terms(operand, rows, terms);
    feed.is_copied = instruction != Instruction::direct && !feed.along_terms && rows > 1 &&
                     operand.row_stride != 1;
  } else {
    feed.along_terms = has_aligned_rows(operand, rows, terms);
    feed.is_copied = !feed.along_terms && !has_aligned_rows(operand.transposed(), terms, rows);
  }
  feed.is_copied = feed.is_copied || operand.data.dtype != product.factors;
  if (feed.is_copied) feed.along_terms = runs_along_terms(operand);
  // Many blocks that all read the same short lines queue for them, so such an operand is turned.
  if (instruction == Instruction::wgmma && !feed.along_terms && rows < cache_line_factors &&
      partners >= least_partners && terms >= least_turned_terms) {
    feed.is_copied = feed.along_terms = true;
  }

  const std::int64_t length = feed.along_terms ? terms : rows;
  const std::int64_t own_rows = std::min<std::int64_t>(rows, tile_rows);
  feed.lines =
      static_cast<double>(feed.along_terms ? own_rows
                                           : std::min<std::int64_t>(terms, step_terms) *
                                                 numerics::ceil_div(own_rows, cache_line_factors));
  const std::int64_t pitch = feed.is_copied     ? copy_pitch(length, product.factors)
                             : feed.along_terms ? operand.row_stride
                                                : operand.column_stride;
  if (std::abs(pitch) < cache_line_factors) {
    feed.crowded =
        pitch == 0 ? 0
                   : feed.lines * (1 - (static_cast<double>(std::abs(pitch)) / cache_line_factors));
    return feed;
  }
  const auto alignment =
      static_cast<double>(1 << std::countr_zero<std::uint64_t>(pitch | cache_line_factors));
  feed.straddling = feed.lines * (1 - (alignment / cache_line_factors));

  // The copy engine takes as long for a line that straddles as for two. A copy has none, and pays
  // if it is read often enough, by a product long enough to hide one more launch.
  const double tile_steps =
      static_cast<double>(tile_count(plan.kernel->rows, plan.kernel->columns, product)) *
      static_cast<double>(numerics::ceil_div(terms, step_terms));
  if (instruction == Instruction::wgmma && feed.straddling > feed.lines / 2 &&
      partners >= least_partners && tile_steps > least_steps * gpu.multiprocessors) {
    feed.is_copied = true;
    feed.along_terms = runs_along_terms(operand);
    feed.straddling = 0;
  }
  return feed;
}

}  // namespace

bool has_aligned_rows(const Operand& matrix, std::int64_t rows, std::int64_t columns) {
  // The bounds are the copy engine's.
  const auto is_aligned = [](std::int64_t stride) {
    return stride >= 0 && stride < std::int64_t{1} << 39 && stride % 8 == 0;
  };
  return reinterpret_cast<std::uintptr_t>(matrix.data.raw) % 16 == 0 &&
         (columns == 1 || matrix.column_stride == 1) && (rows == 1 || matrix.row_stride > 0) &&
         is_aligned(matrix.row_stride) && is_aligned(matrix.inner_batch_stride) &&
         is_aligned(matrix.outer_batch_stride);
}

bool has_packed_terms(const Operand& operand, std::int64_t rows, std::int64_t terms) {
  return terms == 1 ? rows > 1 && operand.row_stride != 1 : operand.column_stride == 1;
}

Feeding feeding_of(const Plan& plan, const numerics::MixedProduct& product, const Gpu& gpu) {
  const TileKernel& tile = *plan.kernel;
  return {feed_of(product.a, product.m, tile.rows, numerics::ceil_div(product.n, tile.columns),
                  plan, product, gpu),
          feed_of(product.b, product.n, tile.columns, numerics::ceil_div(product.m, tile.rows),
                  plan, product, gpu)};
}

}  // namespace dlops::cuda::tensor
