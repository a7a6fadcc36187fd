// A dense gradient in one kernel, where a sort would take longer than the sums. Every block has all
// ids in shared memory. A warp looks at one position, and if no earlier one has the same row, lists
// that row's terms. The block's warps then share its rows' chains, with a column in each lane.

#include "cuda/embedding/bag_index.cuh"
#include "cuda/embedding/embedding.hpp"
#include "cuda/embedding/rank_pass.cuh"
#include "cuda/embedding/row_sinks.cuh"
#include "cuda/embedding/window.cuh"

namespace dlops::cuda {

namespace {

static_assert(few_ids <= row_fan_in * row_fan_in, "two levels must do");

struct FewIds {
  numerics::TableGradientProblem problem;
  IdCheck check;
  RowZeroing zeroing;
  int position_blocks, column_blocks;

  [[nodiscard]] DLOPS_SHARED int summing_blocks() const { return position_blocks * column_blocks; }
};

/// The block's runs, one after another in any order.
struct Listing {
  int taken;
  Run runs[sort_warps];
  std::uint16_t positions[few_ids];
  BagTerm bag_terms[few_ids];
};

/// Copies the first `size` ids, padded with `no_row`.
__device__ __forceinline__ void stage_rows(const numerics::Lookup& lookup, int size,
                                           std::uint32_t* rows) {
  if (size == 0) return;
  std::uint32_t own[few_ids / sort_threads];
  load_term_rows(lookup, thread_index(), size, own);
#pragma unroll
  for (int i = 0; i < few_ids / sort_threads; ++i)
    rows[thread_index() + (i * sort_threads)] = own[i];
}

/// Empty unless `position` is its row's first. The whole warp calls it, and each lane searches a
/// stretch of the ids.
__device__ __forceinline__ Run list_run(const uint4* quads, int size, int position,
                                        Listing& listing) {
  const auto* const rows = reinterpret_cast<const std::uint32_t*>(quads);
  if (position >= size || rows[position] == no_row) return {0, 0};
  const std::uint32_t row = rows[position];
  static_assert(few_ids <= 64 * warp_threads, "a bit for each id of a stretch");
  const int stretch = (size + (4 * warp_threads) - 1) / (4 * warp_threads);
  const int first = 4 * lane_index() * stretch;
  // Where the stretches start in the same banks, the lanes go round them from different places.
  int index = stretch % 2 == 0 ? lane_index() % stretch : 0;
  std::uint64_t matches = 0;
#pragma unroll 4
  for (int i = 0; i < stretch; ++i, index = index + 1 < stretch ? index + 1 : 0) {
    if (first + (4 * index) >= size) continue;
    const uint4 quad = quads[(first / 4) + index];
    const std::uint64_t found = (quad.x == row ? 1 : 0) | (quad.y == row ? 2 : 0) |
                                (quad.z == row ? 4 : 0) | (quad.w == row ? 8 : 0);
    matches |= found << (4 * index);
  }
  const auto first_match = [&] { return first + __ffsll(static_cast<long long>(matches)) - 1; };
  if (__any_sync(whole_warp, matches != 0 && first_match() < position ? 1 : 0) != 0) return {0, 0};

  const int through = inclusive_warp_sum(__popcll(matches));
  const int terms = __shfl_sync(whole_warp, through, warp_threads - 1);
  const int begin =
      __shfl_sync(whole_warp, lane_index() == 0 ? atomicAdd(&listing.taken, terms) : 0, 0);
  for (int next = begin + through - __popcll(matches); matches != 0; matches &= matches - 1)
    listing.positions[next++] = first_match();
  return {begin, begin + terms};
}

template <Source From, int Count>
__device__ __forceinline__ void add_terms(const numerics::TableGradientProblem& problem,
                                          const Listing& listing, Run terms, int column,
                                          RowSum<1>& sum) {
  const auto term_at = [&](int i) { return min(terms.begin + i, terms.end - 1); };
  std::uint32_t sources[Count];
  std::int32_t winners[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    sources[i] =
        From == Source::ids ? listing.positions[term_at(i)] : listing.bag_terms[term_at(i)].bag;
    if (From == Source::maxima) winners[i] = *problem.max_positions.at(sources[i], column);
  }
  std::int64_t offsets[Count];
  find_rows<From>(problem.grad_y, sources, offsets);
  Floats<1> values[Count];
  load_rows(
      problem.grad_y.data + (column * problem.grad_y.column_stride), offsets,
      [](int) { return true; }, values);
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const bool counts = From != Source::maxima || winners[i] == listing.positions[term_at(i)];
    if (terms.begin + i < terms.end && counts)
      sum.add(From == Source::bags ? listing.bag_terms[term_at(i)].factor : 1.0F, values[i]);
  }
}

template <Source From>
__device__ __forceinline__ void sum_runs(const FewIds& work, const uint4* quads, int size,
                                         int block) {
  __shared__ Listing listing;
  __shared__ RowSum<1> partials[numerics::partial_slots(few_ids, row_fan_in)][warp_threads];
  const numerics::TableGradientProblem& problem = work.problem;
  // Frequent rows are met early, so neighbouring positions go to different blocks.
  const int position = (warp_index() * work.position_blocks) + (block % work.position_blocks);
  if (threadIdx.x == 0) listing.taken = 0;
  __syncthreads();  // for the ids too
  const Run own = list_run(quads, size, position, listing);
  if (lane_index() == 0) listing.runs[warp_index()] = own;
  if constexpr (From != Source::ids) {
    __syncwarp();
    const numerics::Bags& bags = problem.bags;
    for (int term = own.begin + lane_index(); term < own.end; term += warp_threads) {
      const int at = listing.positions[term];
      listing.bag_terms[term] =
          BagIndex{}.term_of(bags, bags.find(at, 0, static_cast<int>(bags.count) - 1), at);
    }
  }
  __syncthreads();
  const unsigned long_runs = __ballot_sync(
      whole_warp, lane_index() < sort_warps && listing.runs[lane_index()].is_long() ? 1 : 0);
  const auto partial_of = [&](Run run, int term) -> RowSum<1>& {
    return partials[numerics::partial_slot(term, row_fan_in, term == run.begin)][lane_index()];
  };

  for (int first = block / work.position_blocks * warp_threads; first < problem.width;
       first += work.column_blocks * warp_threads) {
    const int column = min(first + lane_index(), problem.width - 1);
    RowSum<1> sum{};
    // Chain c of warp w's run is warp w + c's. The own run comes last.
    for (unsigned rest = long_runs & ~(1U << warp_index());; rest &= rest - 1) {
      const int owner = rest == 0 ? warp_index() : __ffs(static_cast<int>(rest)) - 1;
      const Run run = listing.runs[owner];
      for (int begin = run.begin + (((warp_index() - owner) & (sort_warps - 1)) * row_fan_in);
           begin < run.end; begin += sort_warps * row_fan_in) {
        constexpr int many = From == Source::ids ? 32 : 16;
        constexpr int few = 2;
        sum = {};
        Run left{begin, min(begin + row_fan_in, run.end)};
        for (; left.begin + few < left.end; left.begin += many)
          add_terms<From, many>(problem, listing, left, column, sum);
        if (left.begin < left.end) add_terms<From, few>(problem, listing, left, column, sum);
        if (run.is_long()) partial_of(run, begin) = sum;
      }
      if (rest == 0) break;
    }
    if (long_runs != 0) {
      __syncthreads();
      if (own.is_long()) {
        sum = {};
        for (int begin = own.begin; begin < own.end; begin += row_fan_in)
          sum.merge(partial_of(own, begin));
      }
      __syncthreads();
    }
    if (own.end > own.begin && first + lane_index() < problem.width) {
      store_dense(problem.dense, reinterpret_cast<const std::uint32_t*>(quads)[position], column,
                  row_gradient(problem, own.end - own.begin, sum));
    }
  }
}

/// The first blocks sum, the next check, and the rest zero the rows that have no terms.
template <Source From>
__global__ void __launch_bounds__(sort_threads, 1)
    few_ids_kernel(const __grid_constant__ FewIds work) {
  __shared__ uint4 quads[few_ids / 4];
  auto* const rows = reinterpret_cast<std::uint32_t*>(quads);
  await_inputs();
  admit_next_kernel();
  const numerics::Lookup& lookup = work.problem.lookup;
  const int later = static_cast<int>(blockIdx.x) - work.summing_blocks();
  if (later >= 0 && later < work.check.blocks) {
    if (From == Source::ids) {
      work.check.run(later, lookup);
    } else {
      work.check.run(later, lookup, work.problem.bags);
    }
    return;
  }
  const int size =
      From == Source::ids ? static_cast<int>(lookup.count) : find_covered(work.problem.bags);
  stage_rows(lookup, size, rows);
  if (later < 0) {
    sum_runs<From>(work, quads, size, static_cast<int>(blockIdx.x));
    return;
  }
  work.zeroing.zero_unmarked(
      later - work.check.blocks, [&](std::int64_t first_row, int count, bool* touched) {
        for (int position = thread_index(); position < size; position += sort_threads) {
          const std::int64_t row = rows[position] - first_row;
          if (row >= 0 && row < count) touched[row] = true;
        }
        __syncthreads();
      });
}

}  // namespace

void few_ids_gradient(const numerics::TableGradientProblem& problem, const core::IndexNames& names,
                      core::Workspace workspace) {
  if (workspace.sizing()) return;
  CudaStream& stream = stream_of(workspace);
  const std::int64_t positions =
      std::max<std::int64_t>(numerics::ceil_div(problem.lookup.count, sort_warps), 1);
  const std::int64_t columns =
      std::min(numerics::ceil_div(problem.width, warp_threads),
               std::max<std::int64_t>(stream.gpu.multiprocessors / positions, 1));
  // Every tile reads the ids again.
  RowZeroing zeroing(problem);
  zeroing.tile_rows = std::min(2 * zeroing.tile_rows, int{RowZeroing::most_tile_rows});
  const FewIds work{problem, IdCheck(problem.lookup.count, names, stream), zeroing,
                    static_cast<int>(positions), static_cast<int>(columns)};
  const auto kernel = for_source(problem, [](auto from) { return few_ids_kernel<from>; });
  stream.launch(kernel, work.summing_blocks() + work.check.blocks + work.zeroing.tiles(),
                sort_threads, work);
}

}  // namespace dlops::cuda
