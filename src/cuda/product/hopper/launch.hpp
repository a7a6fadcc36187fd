#pragma once

#include "cuda/product/hopper/tile_launch.hpp"
#include "cuda/product/mixed.hpp"

namespace dlops::cuda::tensor {

/// For operands with aligned lines.
void launch_wgmma(const numerics::MixedProduct& product, const TileKernel& kernel,
                  const TileWork& work, core::Workspace& workspace);

/// Splits f32 operands into planes and multiplies those. Returns a flag on the device, which is set
/// if the planes cannot stand for the values, and then nothing is written.
const int* launch_split(const numerics::MixedProduct& given, core::Workspace& workspace);

}  // namespace dlops::cuda::tensor
