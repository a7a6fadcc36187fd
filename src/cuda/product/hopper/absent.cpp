// Linked in place of the wgmma kernels, in a build whose architectures are all older than Ampere.

#include "cuda/product/hopper/tile_launch.hpp"

namespace dlops::cuda::tensor {

std::span<const TileKernel> wgmma_kernels() { return {}; }

const void* split_kernel() { return nullptr; }

}  // namespace dlops::cuda::tensor
