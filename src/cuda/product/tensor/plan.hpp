#pragma once

#include <string>

#include "cuda/product/mixed.hpp"
#include "cuda/product/tensor/tile_work.hpp"

namespace dlops::cuda::tensor {

struct Plan {
  const TileKernel* kernel;
  bool splits;  ///< the groups of terms among blocks

  /// The product or its transpose, whichever suits the kernel.
  [[nodiscard]] numerics::MixedProduct orient(const numerics::MixedProduct& product) const;
  /// Such as "wgmma.128x256.groups".
  [[nodiscard]] std::string name() const;
};

/// Every tile.
std::span<const TileKernel> tile_kernels();

/// Why a plan cannot take a product; empty if it can.
std::string_view objection(const Plan& plan, const numerics::MixedProduct& product, const Gpu& gpu);

/// By a cost model. The plan has no objection unless every plan has.
Plan best_plan(const numerics::MixedProduct& given, const Gpu& gpu);

/// The plan's name, and how it is fed, which is what `fit_tensor_costs.py` reads.
std::string describe(const Plan& plan, const numerics::MixedProduct& given, const Gpu& gpu);

/// An operand that is f32 is rounded to the product's `factors`.
void multiply(const numerics::MixedProduct& given, const Plan& plan, core::Workspace workspace);

/// The product, or its transpose if the rows of that are adjacent in c.
inline numerics::MixedProduct oriented(const numerics::MixedProduct& product) {
  const auto& c = product.out.c;
  return c.row_stride == 1 && c.column_stride != 1 && product.n > 1 ? product.transposed()
                                                                    : product;
}

inline std::int64_t tile_count(int rows, int columns, const numerics::MixedProduct& product) {
  return product.batch() * numerics::ceil_div(product.m, rows) *
         numerics::ceil_div(product.n, columns);
}

inline std::int64_t group_count(const numerics::MixedProduct& product) {
  return numerics::ceil_div(product.k, numerics::group_terms);
}

/// With a `group_stride`, the groups are split.
TileWork work_of(const numerics::MixedProduct& product, int tile_rows, int tile_columns,
                 std::int64_t group_stride = 0);

/// Why `multiply_split` cannot take a product in f32; empty if it can.
std::string_view split_objection(const numerics::MixedProduct& product, const Gpu& gpu);
/// As exact as a product in f32, but not Safe's bits.
void multiply_split(const numerics::MixedProduct& given, core::Workspace workspace);

void list_kernels(core::KernelList& kernels);
void list_fixed_kernels(core::KernelList& kernels);
void list_split_kernels(core::KernelList& kernels);

}  // namespace dlops::cuda::tensor
