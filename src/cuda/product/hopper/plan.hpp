#pragma once

#include <string>

#include "cuda/product/hopper/tile_launch.hpp"
#include "cuda/runtime/stream.hpp"

namespace dlops::cuda::hopper {

struct Plan {
  const TileKernel* kernel;
  bool splits;  ///< the groups of terms among blocks

  [[nodiscard]] std::string name() const;
};

/// Why a plan cannot take a product; empty if it can.
std::string_view objection(const Plan& plan, const numerics::MixedProduct& product);

/// By a cost model. The plan has no objection unless every plan has.
Plan best_plan(const numerics::MixedProduct& product, const Gpu& gpu);

/// An operand that is f32 is rounded to the product's `factors`.
void multiply(const numerics::MixedProduct& product, const Plan& plan, core::Workspace workspace);

/// The product, or its transpose if the rows of that are adjacent in c.
inline numerics::MixedProduct oriented(const numerics::MixedProduct& product) {
  const auto& c = product.out.c;
  return c.row_stride == 1 && c.column_stride != 1 && product.n > 1 ? product.transposed()
                                                                    : product;
}

inline std::int64_t tile_count(const Tile& tile, const numerics::MixedProduct& product) {
  return product.batch() * numerics::ceil_div(product.m, tile.rows) *
         numerics::ceil_div(product.n, tile.columns);
}

inline std::int64_t group_count(const numerics::MixedProduct& product) {
  return numerics::ceil_div(product.k, numerics::group_terms);
}

void list_kernels(core::KernelList& kernels);

}  // namespace dlops::cuda::hopper
