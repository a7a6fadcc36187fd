#include "cuda/lstm/each_element.cuh"
#include "cuda/lstm/held_weights.cuh"

namespace dlops::cuda::lstm {

namespace {

using numerics::StepWeights;

struct PackQuad {
  StepWeights weights[2];
  WeightCut cut;
  Floats<4>* packed;

  __device__ void operator()(std::int64_t any_block, std::int64_t index) const {
    const StepWeights& own = weights[any_block < cut.blocks() ? 0 : 1];
    const std::int64_t block = any_block % cut.blocks();
    const int quad = static_cast<int>(index) / cut.threads;
    const int place =
        (static_cast<int>(index) % cut.threads * thread_columns) + (quad / chain_quads);
    const int column = (static_cast<int>(block / cut.groups) * cut.columns) + (place % cut.columns);
    const int chain = (static_cast<int>(block % cut.groups) * cut.chains) + (place / cut.columns);
    Floats<4> values{};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int term = (chain * chain_terms) + (4 * (quad % chain_quads)) + i;
      values.at[i] = own.or_zero(column, term);
    }
    packed[(any_block * thread_quads * cut.threads) + index] = values;
  }
};

}  // namespace

const Floats<4>* pack_weights(const StepWeights (&weights)[2], int directions, const WeightCut& cut,
                              core::Workspace& workspace) {
  const std::int64_t blocks = directions * cut.blocks();
  const int block_quads = thread_quads * cut.threads;
  auto* const packed = workspace.take<Floats<4>>(blocks * block_quads);
  if (!workspace.sizing()) {
    for_each_element(stream_of(workspace), blocks, block_quads,
                     PackQuad{{weights[0], weights[1]}, cut, packed});
  }
  return packed;
}

}  // namespace dlops::cuda::lstm
