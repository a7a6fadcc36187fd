#include "cuda/lstm/each_element.cuh"
#include "cuda/lstm/fragments.cuh"

namespace dlops::cuda::lstm {

namespace {

struct PackFragment {
  numerics::StepWeights weights[2];
  Fragments to;
  std::int64_t all_tiles;
  Filling filling;

  __device__ void operator()(std::int64_t any_tile, std::int64_t index) const {
    const std::int64_t tile_words = std::int64_t{to.chains} * chain_products * warp_threads;
    if (any_tile >= all_tiles) {
      const std::int64_t quad = ((any_tile - all_tiles) * tile_words) + index;
      if (quad < filling.count)
        filling.quads[quad] = {filling.word, filling.word, filling.word, filling.word};
      return;
    }
    const bool is_reverse = any_tile >= to.tiles;
    const numerics::StepWeights& own = weights[is_reverse ? 1 : 0];
    const int lane = static_cast<int>(index) % warp_threads;
    const int column =
        (static_cast<int>(any_tile - (is_reverse ? to.tiles : 0)) * mma_rows) + (lane / 4);
    const int term = (static_cast<int>(index) / warp_threads * mma_terms) + (4 * (lane % 4));
    const auto pair = [&](int down, int along) {
      return narrow_pair(to.is_f16, own.or_zero(column + down, term + along),
                         own.or_zero(column + down, term + along + 1));
    };
    to.packed[(any_tile * tile_words) + index] = {pair(0, 0), pair(mma_rows / 2, 0), pair(0, 2),
                                                  pair(mma_rows / 2, 2)};
  }
};

}  // namespace

Fragments::Fragments(const numerics::StepWeights (&weights)[2], int directions, DType factors,
                     std::int64_t padded_columns, int padded_chains, core::Workspace& workspace,
                     const Filling& filling)
    : tiles(padded_columns / mma_rows), chains(padded_chains), is_f16(factors == DType::f16) {
  const std::int64_t tile_words = std::int64_t{chains} * chain_products * warp_threads;
  packed = workspace.take<uint4>(directions * tiles * tile_words);
  if (workspace.sizing()) return;
  for_each_element(stream_of(workspace),
                   (directions * tiles) + numerics::ceil_div(filling.count, tile_words), tile_words,
                   PackFragment{{weights[0], weights[1]}, *this, directions * tiles, filling});
}

}  // namespace dlops::cuda::lstm
