#pragma once

#include "cpu/product/block.hpp"

namespace dlops::cpu {

/// Multiplies and finishes whole items [begin, end) of a batch. There must be from one term to a
/// group of them.
void multiply_small(const numerics::MixedProduct& product, std::int64_t begin, std::int64_t end,
                    float* buffer);

/// Where the parts of its buffer begin, after a packed b.
struct SmallBuffer {
  SmallBuffer(std::int64_t m, std::int64_t n, std::int64_t k)
      : a(numerics::round_up(n, block_column_unit) * k),
        b(a + numerics::round_up(m * k, block_column_unit)),
        sums(b + numerics::round_up(n * k, block_column_unit)),
        size(sums + numerics::round_up(m * n, block_column_unit)) {}

  std::int64_t a, b, sums, size;
};

/// Whether rows of `n` follow each other as their elements do.
inline bool is_one_run(const numerics::Matrix<numerics::AnyFloat>& c, std::int64_t n) {
  return c.row_stride == (n == 1 ? 1 : n * c.column_stride);
}

}  // namespace dlops::cpu
