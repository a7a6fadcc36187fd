// Few ids are ranked in one kernel. More take two kernels for each digit and two to find the runs,
// so that no block ever waits for another. Where rows have one digit, its counts give the runs.

#include <bit>

#include "cuda/embedding/rank_pass.cuh"
#include "cuda/embedding/run_finder.cuh"

namespace dlops::cuda {

namespace {

using numerics::ceil_div;
using numerics::Occurrence;

/// Every block reads the counts of all chunks.
constexpr int most_chunks = 144;
constexpr std::int64_t least_chunk_terms = 1024;
/// Past this many ids, a single digit is faster than ranking.
constexpr std::int64_t most_ranked_for_one_digit = 4096;
/// What a multiprocessor can zero in the time that ranking takes anyway.
constexpr std::int64_t zeroed_while_ranking(std::int64_t ids) {
  return 25 * std::max<std::int64_t>(ids, 4000);
}

struct Sort {
  numerics::Lookup lookup;
  const int* covered;
  numerics::SparseTableGradient sparse;
  SortedIds sorted;
  int* counts;
  int chunks;
  int chunk_terms;
  int passes;
  int digit_bits;
  int key_levels;  ///< for ranking: enough keys that no multiprocessor gets two blocks

  [[nodiscard]] DLOPS_SHARED bool has_run_for_each_digit() const {
    return passes == 1 && sparse.count == nullptr;
  }

  /// How many a pass reads.
  [[nodiscard]] __device__ int size_before(int pass) const {
    if (pass > 0) return sorted.totals->terms;
    return covered != nullptr ? *covered : static_cast<int>(lookup.count);
  }

  [[nodiscard]] __device__ RadixPass radix_pass(int pass, int chunk, int size) const {
    const bool ends_in_place = (passes - pass) % 2 == 1;
    const Occurrence* const from = ends_in_place ? sorted.spare : sorted.terms;
    return {.lookup = lookup,
            .from = pass == 0 ? nullptr : from,
            .to = ends_in_place ? sorted.terms : sorted.spare,
            .shift = pass * digit_bits,
            .bits = digit_bits,
            .begin = chunk * chunk_terms,
            .end = min((chunk + 1) * chunk_terms, size)};
  }
};

enum class Phase : std::uint8_t { rank, count_digits, scatter, count_runs, write_runs };

/// The blocks that go through the ids to check them clear the tallies too.
int tidying_blocks(const SortChores& chores) {
  if (chores.check.blocks > 0 || chores.tallies.count == 0) return chores.check.blocks;
  return static_cast<int>(
      std::min<std::int64_t>(ceil_div(chores.tallies.count, tile_terms), most_chunks));
}

__device__ __forceinline__ void scatter_chunk(const Sort& sort, int index, int chunk) {
  const RadixPass pass = sort.radix_pass(index, chunk, sort.size_before(index));
  BlockSums next = pass.first_place(chunk, sort.chunks, sort.counts);
  const SortedIds& sorted = sort.sorted;
  if (index == 0 && chunk == 0 && threadIdx.x == 0) sorted.totals->terms = next.total;
  const bool notes_runs = sort.has_run_for_each_digit();
  if (notes_runs && chunk == 0) {
    if (thread_index() < pass.digits()) sorted.starts[thread_index()] = next.before;
    if (threadIdx.x == 0) {
      sorted.starts[pass.digits()] = next.total;
      sorted.totals->runs = pass.digits();
    }
  }
  for (int first = pass.begin; first < pass.end; first += tile_terms) {
    RadixPass::Tile tile;
    const int rounds = pass.load_tile(first, tile);
    pass.scatter(tile, rounds, next.before, [&](int term, int digit) {
      if (notes_runs) sorted.note_run(term, digit);
    });
  }
}

/// The first `sorting` blocks sort, the next `tidying` check and clear, and the rest zero.
template <Phase Does>
__global__ void __launch_bounds__(sort_threads, 2)
    sort_kernel(const __grid_constant__ Sort sort, int pass, int sorting, int tidying,
                const __grid_constant__ SortChores chores) {
  await_inputs();
  admit_next_kernel();
  const int chunk = static_cast<int>(blockIdx.x);
  if (const int block = chunk - sorting; block >= tidying) {
    if constexpr (Does == Phase::rank) chores.zeroing.zero(block - tidying);
  } else if (block >= 0) {
    if constexpr (Does == Phase::rank || Does == Phase::count_digits) {
      chores.tallies.clear(block, tidying);
      if (chores.check.blocks > 0) chores.check.run(block, sort.lookup);
    }
  } else if constexpr (Does == Phase::rank) {
    rank_ids(sort.lookup, sort.size_before(0), chunk, sort.key_levels, sort.sorted);
  } else if constexpr (Does == Phase::count_digits) {
    sort.radix_pass(pass, chunk, sort.size_before(pass)).count(chunk, sort.counts);
  } else if constexpr (Does == Phase::scatter) {
    scatter_chunk(sort, pass, chunk);
  } else {
    const RunFinder finder(sort.sorted, sort.sorted.totals->terms, chunk, sort.chunk_terms);
    if constexpr (Does == Phase::count_runs) finder.count(sort.counts);
    if constexpr (Does == Phase::write_runs) finder.write(sort.counts, sort.sparse);
  }
}

Sort plan(const SortRequest& request, core::Workspace& workspace) {
  const std::int64_t ids = request.lookup.count;
  const auto last_row =
      static_cast<std::uint64_t>(std::max<std::int64_t>(request.lookup.table_rows - 1, 1));
  const auto bits = static_cast<int>(std::bit_width(last_row));
  const auto passes = static_cast<int>(ceil_div(bits, most_digit_bits));
  const int digit_bits = std::max(static_cast<int>(ceil_div(bits, passes)), least_digit_bits);

  const int multiprocessors = stream_of(workspace).gpu.multiprocessors;
  const auto keys = std::max<std::uint64_t>(ceil_div(ids, multiprocessors), warp_threads);
  const int blocks = std::min(multiprocessors, most_chunks);
  const std::int64_t chunk_terms =
      numerics::round_up(std::max(ceil_div(ids, blocks), least_chunk_terms), sort_threads);
  const std::int64_t chunks = std::max<std::int64_t>(ceil_div(ids, chunk_terms), 1);
  return {.lookup = request.lookup,
          .covered = request.covered,
          .sparse = request.sparse,
          .sorted = {.terms = workspace.take<Occurrence>(ids),
                     .spare = workspace.take<Occurrence>(ids),
                     .starts = workspace.take<int>(std::max<std::int64_t>(ids, sort_threads) + 1),
                     .window_runs = workspace.take<int>(most_windows(ids)),
                     .totals = workspace.take<SortedIds::Totals>(1),
                     .window_terms = request.window_terms,
                     .most_runs = static_cast<int>(std::min(ids, request.lookup.table_rows))},
          .counts = workspace.take<int>(chunks * sort_threads),
          .chunks = static_cast<int>(chunks),
          .chunk_terms = static_cast<int>(chunk_terms),
          .passes = passes,
          .digit_bits = digit_bits,
          .key_levels = static_cast<int>(std::bit_width(keys - 1))};
}

}  // namespace

SortedIds sort_ids(const SortRequest& request, SortChores& chores, core::Workspace& workspace) {
  Sort sort = plan(request, workspace);
  if (workspace.sizing()) return sort.sorted;
  const CudaStream& stream = stream_of(workspace);
  const std::int64_t ids = request.lookup.count;
  const int multiprocessors = stream.gpu.multiprocessors;
  const auto launch = [&](auto kernel, int pass, int tidying) {
    stream.launch(kernel, sort.chunks + tidying, sort_threads, sort, pass, sort.chunks, tidying,
                  chores);
  };
  const int tidying = tidying_blocks(chores);
  if (sort.key_levels <= most_key_levels && (sort.passes > 1 || ids <= most_ranked_for_one_digit)) {
    const auto ranking =
        static_cast<int>(std::max<std::int64_t>(ceil_div(ids, 1 << sort.key_levels), 1));
    const SortChores own{chores.check, chores.tallies,
                         chores.zeroing.split_off(zeroed_while_ranking(ids) * multiprocessors)};
    stream.launch(sort_kernel<Phase::rank>, ranking + tidying + own.zeroing.tiles(), sort_threads,
                  sort, 0, ranking, tidying, own);
    if (request.sparse.count == nullptr) {
      sort.sorted.most_runs = static_cast<int>(ids);
      return sort.sorted;
    }
  } else {
    for (int pass = 0; pass < sort.passes; ++pass) {
      launch(sort_kernel<Phase::count_digits>, pass, pass == 0 ? tidying : 0);
      launch(sort_kernel<Phase::scatter>, pass, 0);
    }
    if (sort.has_run_for_each_digit()) {
      sort.sorted.most_runs = 1 << sort.digit_bits;
      return sort.sorted;
    }
  }
  launch(sort_kernel<Phase::count_runs>, 0, 0);
  launch(sort_kernel<Phase::write_runs>, 0, 0);
  return sort.sorted;
}

}  // namespace dlops::cuda
