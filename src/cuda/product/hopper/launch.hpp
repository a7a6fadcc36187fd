#pragma once

#include "cuda/product/hopper/tile_launch.hpp"
#include "cuda/product/mixed.hpp"

namespace dlops::cuda::tensor {

/// For operands with aligned lines.
void launch_wgmma(const numerics::MixedProduct& product, const TileKernel& kernel,
                  const TileWork& work, core::Workspace& workspace);

/// The operands are the first of their planes, each `outer_batch_stride` from the next.
struct SplitProduct {
  numerics::MixedProduct product;
  bool shares_a, shares_b;  ///< over the outer batch axis
  const int* is_unfit;
};

void launch_split(const SplitProduct& split, const CudaStream& stream);

}  // namespace dlops::cuda::tensor
