#pragma once

// Reduces each line to one value. Lines of several pieces leave a shorter line of partial results,
// which is reduced in turn.

#include "cuda/lines/tiles.cuh"
#include "numerics/sum.hpp"

namespace dlops::cuda {

/// The plainest Fold. Others have the same members, and `Rest` is the one for partial results.
struct SumFold {
  using Rest = SumFold;

  template <class Tile>
  __device__ __forceinline__ float operator()(const Tile& tile,
                                              const numerics::InputLines& lines) const {
    return fold_piece<numerics::Add>(tile, lines, 0.0F, [](float value) { return value; });
  }
};

__device__ __forceinline__ void finish_line(const numerics::SumProblem& problem, std::int64_t line,
                                            float sum) {
  const auto to = problem.y.data + problem.y.map.offset(line);
  float result = sum / static_cast<float>(numerics::read(problem.divisor));
  if (problem.y.accumulate) result += load<1>(to).at[0];
  store(to, Floats<1>{result});
}

/// Where the pieces' results go, unless `data` is null.
struct PieceResults {
  float* data;
  std::int64_t line_stride, piece_stride;
};

template <class Tile, class Fold>
__global__ void __launch_bounds__(max_threads_in_block)
    fold_kernel(const __grid_constant__ numerics::SumProblem problem, typename Tile::Plan plan,
                Fold fold, PieceResults pieces) {
  await_inputs();
  admit_next_kernel();
  const Tile tile(plan);
  const float result = fold(tile, problem.x);
  if (!tile.leads) return;
  if (pieces.data != nullptr) {
    pieces.data[(tile.line * pieces.line_stride) + (tile.piece * pieces.piece_stride)] = result;
    return;
  }
  finish_line(problem, tile.line, result);
}

template <class Fold>
void fold_lines(const numerics::SumProblem& problem, const Fold& fold, core::Workspace workspace) {
  const CudaStream& stream = stream_of(workspace);
  const std::int64_t count = problem.shape.count;
  with_tiles(problem.shape, false, stream,
             [&]<class Tile>(std::type_identity<Tile>, const auto& plan) {
               // Neighbouring threads or blocks write neighbouring results.
               constexpr bool in_bands = std::is_same_v<Tile, BandTile>;
               const PieceResults pieces{
                   plan.pieces > 1 ? workspace.take<float>(count * plan.pieces) : nullptr,
                   in_bands ? 1 : plan.pieces, in_bands ? count : 1};
               if (!workspace.sizing())
                 stream.launch(fold_kernel<Tile, Fold>, plan.blocks, plan.threads, problem, plan,
                               fold, pieces);
               if (plan.pieces == 1) return;
               fold_lines({{count, plan.pieces, in_bands ? count : 1},
                           {pieces.data, numerics::evenly(pieces.line_stride),
                            numerics::evenly(pieces.piece_stride)},
                           problem.y,
                           problem.divisor},
                          typename Fold::Rest{}, workspace);
             });
}

}  // namespace dlops::cuda
