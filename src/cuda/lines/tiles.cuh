#pragma once

// The two ways in which threads share lines. Both give a thread one `line` and one `piece` of it,
// which is a power of two long and so a subtree. A kernel is written once, for either:
//
//   for_each_batch(body)       calls body(batch) for this thread's share of the piece
//   fold<Join>(neutral, terms) joins terms(batch) over the piece. The whole block calls it, and
//                              each thread gets its own piece's result.
//   leads                      is true in one thread of each piece
//
// Threads past the last line take that line again, with empty batches, so that every shuffle and
// barrier has all its threads.

#include "cuda/batch.cuh"
#include "cuda/lines/pieces.hpp"

namespace dlops::cuda {

/// For lines whose elements lie side by side. A team is some lanes of a warp, or a whole block.
struct TeamTile {
  struct Plan {
    Plan(const numerics::LineShape& lines, const Gpu& gpu) : shape(lines) {
      constexpr int most_for_a_warp = 1024;
      span = piece_span(shape, gpu);
      pieces = std::max<std::int64_t>(1, numerics::ceil_div(shape.length, span));
      team = span > most_for_a_warp ? power_of_two_for(span / (2 * batch_size),
                                                       pieces > 1 ? 256 : max_threads_in_block)
                                    : power_of_two_for(span / batch_size, warp_threads);
      threads = team > warp_threads ? team : 256;
      blocks = numerics::ceil_div(shape.count * pieces, threads / team);
    }

    numerics::LineShape shape;
    std::int64_t span, pieces, blocks;
    int team, threads;
  };

  __device__ __forceinline__ explicit TeamTile(const Plan& plan)
      : lanes(min(plan.team, warp_threads)), whole_block(plan.team > warp_threads) {
    const int team_bits = __ffs(plan.team) - 1;
    const int member = thread_index() & (plan.team - 1);
    line = grid_thread_index() >> team_bits;
    piece = plan.pieces == 1 ? 0 : take_remainder(line, plan.pieces);
    const bool exists = line < plan.shape.count;
    if (!exists) line = plan.shape.count - 1;
    leads = exists && member == 0;
    // Each warp of a block has a run of its own, which is again a subtree.
    const std::int64_t run = whole_block ? (plan.span * warp_threads) >> team_bits : plan.span;
    begin = (piece * plan.span) + (member / warp_threads * run);
    end = begin + run < plan.shape.length ? begin + run : plan.shape.length;
    own_end = exists ? end : 0;
  }

  template <class Body>
  __device__ __forceinline__ void for_each_batch(const Body& body) const {
    // A team smaller than a warp covers its line at once, so the warp stays together.
    for (std::int64_t first = begin; first < end; first += warp_batch)
      body(ThreadBatch::of(first + (thread_index() & (lanes - 1)), lanes, own_end));
  }

  template <class Join, class Terms>
  __device__ __forceinline__ float fold(float neutral, const Terms& terms) const {
    float result = neutral;
    WarpTree<float, Join> tree;
    for_each_batch([&](const ThreadBatch& batch) {
      BatchValues values = terms(batch);
      result = fold_team<Join>(values.at, lanes);
      if (lanes == warp_threads) tree.push(result);
    });
    result = lanes == warp_threads ? tree.total(neutral) : Join{}(result, neutral);
    return whole_block ? fold_warps<Join>(result, neutral) : result;
  }

  int lanes;
  bool whole_block, leads;
  std::int64_t line, piece;
  std::int64_t begin, end;  ///< of the warp's positions
  std::int64_t own_end;
};

/// For lines that lie side by side, as the columns of bands. A thread has up to eight batches, one
/// below the other.
struct BandTile {
  static_assert(thread_rows == batch_size);

  struct Plan : BandPlan {
    Plan(const numerics::LineShape& lines, bool tall, int batches_each)
        : BandPlan(numerics::ceil_div(lines.length, batches_each), lines.count, lines.adjacent,
                   tall),
          shape(lines),
          batches(batches_each),
          pieces(bands),
          blocks(bands * strips) {
      // Warps below the last row would only keep other blocks off the multiprocessor.
      const std::int64_t levels = numerics::ceil_div(lines.length, batches * thread_rows);
      if (bands == 1 && levels > 0 && 1 << across_bits >= warp_threads)
        threads = static_cast<int>(levels) << across_bits;
    }

    /// `whole` prefers lines of one piece to wide strips.
    static Plan of(const numerics::LineShape& lines, bool whole, const Gpu& gpu) {
      if (whole && lines.length <= tallest) return {lines, true, 1};
      // Batches spread the cost of finding a thread's place, as long as the GPU stays busy. With
      // very few columns they would put a warp's loads too far apart.
      const std::int64_t busy_rows = lines.count * lines.length / (256 * gpu.multiprocessors);
      const std::int64_t rows = lines.adjacent <= 2 ? 0 : std::min(busy_rows, 2 * lines.length);
      int batches = 1;
      while (batches < thread_rows && 2 * batches * thread_rows <= rows) batches *= 2;
      return {lines, false, batches};
    }

    numerics::LineShape shape;
    int batches;
    std::int64_t pieces, blocks;
  };

  __device__ __forceinline__ explicit BandTile(const Plan& plan)
      : across(1 << plan.across_bits), batches(plan.batches) {
    const int level = thread_index() >> plan.across_bits;
    piece = blockIdx.x;
    line = (take_remainder(piece, plan.strips) * across) + (thread_index() & (across - 1));
    const bool exists = line < plan.shape.count;
    if (!exists) line = plan.shape.count - 1;
    leads = exists && level == 0;
    top = ((piece * (plan.threads >> plan.across_bits)) + level) * (batches * thread_rows);
    end = exists ? plan.shape.length : 0;
  }

  template <class Body>
  __device__ __forceinline__ void for_each_batch(const Body& body) const {
    // From the bottom up, which lets `fold` shift its results instead of indexing them.
#pragma unroll 1
    for (int i = batches - 1; i >= 0; --i) body(ThreadBatch::of(top + (i * thread_rows), 1, end));
  }

  template <class Join, class Terms>
  __device__ __forceinline__ float fold(float neutral, const Terms& terms) const {
    __shared__ float columns[256];
    BatchValues parts = BatchValues::all(neutral);
    for_each_batch([&](const ThreadBatch& batch) {
      const float part = fold_eight<Join>(terms(batch).at);
      parts = BatchValues::each([&](int i) { return i == 0 ? part : parts.at[i - 1]; });
    });
    const float result = Join{}(fold_band<Join>(parts.at, across, neutral), neutral);
    if (across == blockDim.x) return result;
    // `fold_band` has had a barrier, so an earlier call is no longer reading.
    if (thread_index() < across) columns[thread_index()] = result;
    __syncthreads();
    return columns[thread_index() & (across - 1)];
  }

  int across, batches;
  bool leads;
  std::int64_t line, piece;
  std::int64_t top, end;
};

/// Joins `term(value)` over the tile's piece of its line.
template <class Join, class Tile, class Term>
__device__ __forceinline__ float fold_piece(const Tile& tile, const numerics::InputLines& lines,
                                            float neutral, const Term& term) {
  const auto line = lines.line(tile.line);
  return tile.template fold<Join>(neutral, [&](const ThreadBatch& batch) {
    BatchValues values = fetch(line, lines.steps, batch);
#pragma unroll
    for (int i = 0; i < batch_size; ++i)
      values.at[i] = i < batch.count ? term(values.at[i]) : neutral;
    return values;
  });
}

/// Calls `action(std::type_identity<Tile>, plan)` for the way that suits the lines, of which there
/// is at least one.
template <class Action>
void with_tiles(const numerics::LineShape& shape, bool whole, const CudaStream& stream,
                const Action& action) {
  if (shape.adjacent > 1) {
    action(std::type_identity<BandTile>{}, BandTile::Plan::of(shape, whole, stream.gpu));
  } else {
    action(std::type_identity<TeamTile>{}, TeamTile::Plan(shape, stream.gpu));
  }
}

}  // namespace dlops::cuda
