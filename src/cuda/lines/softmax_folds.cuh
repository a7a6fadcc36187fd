#pragma once

// The two reductions of a softmax, as Folds.

#include "cuda/lines/fold.cuh"
#include "numerics/loss.hpp"

namespace dlops::cuda {

/// A NaN may or may not survive this, but makes its line's sum NaN either way.
struct LargestFold {
  using Rest = LargestFold;

  template <class Tile>
  __device__ __forceinline__ float operator()(const Tile& tile,
                                              const numerics::InputLines& lines) const {
    return fold_piece<numerics::LargerLogit>(tile, lines, -numerics::infinity,
                                             [](float logit) { return logit; }) +
           0.0F;
  }
};

template <class Tile>
__device__ __forceinline__ float sum_exponentials(const Tile& tile,
                                                  const numerics::InputLines& lines,
                                                  float largest) {
  return fold_piece<numerics::Add>(tile, lines, 0.0F,
                                   [=](float logit) { return numerics::odds(logit, largest); });
}

struct ExponentialFold {
  using Rest = SumFold;

  template <class Tile>
  __device__ __forceinline__ float operator()(const Tile& tile,
                                              const numerics::InputLines& lines) const {
    return sum_exponentials(tile, lines, largest[tile.line]);
  }

  const float* largest;
};

/// Each line's result in scratch, or null if the plan's own launch can find it.
template <class Plan, class Fold>
const float* fold_ahead(const numerics::LineShape& shape, const Plan& plan,
                        const numerics::InputLines& lines, const Fold& fold,
                        core::Workspace& workspace) {
  if (plan.pieces == 1) return nullptr;
  auto* const results = workspace.take<float>(shape.count);
  fold_lines({shape, lines, {results, numerics::evenly(1)}}, fold, workspace);
  return results;
}

}  // namespace dlops::cuda
