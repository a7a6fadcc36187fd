#pragma once

#include <optional>

#include "cuda/lstm/cudnn/calls.hpp"

namespace dlops::cuda::cudnn {

struct Plan {
  std::optional<Network> network;  ///< empty if the algorithm does not take the problem
  Space space{};
};

/// The sizes must fit cuDNN's integers. The first call for a problem may be slow.
Plan plan_for(Method method, const core::LstmSizes& sizes, Gpu& gpu);

}  // namespace dlops::cuda::cudnn
