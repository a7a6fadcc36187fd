#pragma once

#include "numerics/product.hpp"

namespace dlops::cpu {

/// How a product is cut into tasks. None of it affects the bits.
struct Plan {
  bool transposes;
  bool is_small;       ///< multiply_small, on whole items
  bool streams;        ///< multiply_streaming rather than multiply_packed
  bool pairs;          ///< as for a `Block`
  bool sums_in_c;      ///< the sums grow in c itself, rather than in scratch
  bool reuses_sums;    ///< as for a `Block`
  bool splits_groups;  ///< each group is a task of its own
  int threads;
  std::int64_t groups;
  std::int64_t block_rows;
  std::int64_t block_columns;
  std::int64_t row_blocks;
  std::int64_t column_blocks;
};

Plan plan_product(const numerics::MixedProduct& product, DType replayed, int threads);

}  // namespace dlops::cpu
