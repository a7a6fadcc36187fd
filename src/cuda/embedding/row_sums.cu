// The sorted terms are cut into windows, and a thread takes one vector of columns through the
// chains that start in one window. So every thread has about as many rows of `grad_y` to read, with
// several on their way at once, however the ids are skewed. Other blocks zero the rows that have no
// terms.

#include "cuda/embedding/row_sinks.cuh"
#include "cuda/embedding/window.cuh"

namespace dlops::cuda {

namespace {

constexpr int sum_threads = 256;
/// How far a thread prefetches, unless all of `grad_y` is small enough to wait in the cache.
constexpr int terms_ahead = 8;
constexpr std::int64_t most_cached_floats = 1 << 22;

/// Keeps what is computed from `value` inside its loop, where it holds no register for long.
__device__ __forceinline__ int unhoisted(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// Calls `body(i)` for each bit that is set, in a loop that is not unrolled.
template <class Body>
__device__ __forceinline__ void for_each_bit(unsigned bits, const Body& body) {
#pragma unroll 1
  for (; bits != 0; bits &= bits - 1) body(__ffs(static_cast<int>(bits)) - 1);
}

template <int Width, Source From>
__device__ __forceinline__ void sum_window(const RowSums& sums, Slab slab, int ahead) {
  using Terms = Batch<Width, From>;
  // Any term may end a chain, and the code for that is too long to repeat for each register.
  __shared__ RowSum<Width> ended[Terms::size][sum_threads];
  const SortedIds& sorted = sums.sorted;
  const auto index = static_cast<int>(grid_thread_index() / slab.vectors);
  const auto lane = static_cast<int>(grid_thread_index() - (std::int64_t{index} * slab.vectors));
  const int column = slab.first_column + (lane * Width);
  const int terms = sorted.totals->terms;
  if (index * sorted.window_terms >= terms) return;
  const Window window(sorted, index, terms);

  RowSum<Width> sum{};
  int run = window.first_run - 1;
  Run chain{0, window.begin};
  int fetched = window.begin + Terms::size;
  for (int first = window.begin; first < window.end; first += Terms::size) {
    const Terms batch(sums, first, window.end, column);
    const auto row_of = [&](int i) { return sorted.terms[first + i].row; };
    if (const int horizon = min(first + Terms::size + ahead, window.end);
        From == Source::ids && ahead > 0 && fetched < horizon) {
      prefetch_terms(sums, fetched, horizon, column);
      fetched = horizon;
    }
#pragma unroll
    for (int i = 0; i < Terms::size; ++i) {
      sum.add(batch.factors[i], batch.values[i]);
      if (((batch.chain_ends >> i) & 1) != 0) {
        ended[i][threadIdx.x] = sum;
        sum = {};
      }
    }
    if (sums.updates || sums.problem.dense.accumulate)
      for_each_bit(batch.chain_ends,
                   [&](int i) { prefetch_row(sums, row_of(i), unhoisted(column)); });
    for_each_bit(batch.chain_ends, [&](int i) {
      ++run;
      chain = {chain.end, first + i + 1};
      const Run whole = window.run_of(chain);
      RowSum<Width> total = ended[i][threadIdx.x];
      if (whole.is_long()) {
        sums.partials.put(whole, chain.begin, unhoisted(lane), total);
        if (!sums.partials.climb(whole, chain.begin, unhoisted(lane), total)) return;
      }
      finish_row(sums, run, row_of(i), unhoisted(column), whole.end - whole.begin, total);
    });
  }
}

/// Few terms are read all at once, which is sooner done than a search.
__device__ __forceinline__ void mark_among_few(const RowSums& sums, std::int64_t first_row,
                                               int rows, bool* touched) {
  const int terms = sums.sorted.totals->terms;
  std::int64_t found[few_ids / sum_threads];
#pragma unroll
  for (int i = 0; i < few_ids / sum_threads; ++i) {
    const int term = thread_index() + (i * sum_threads);
    found[i] = term < terms ? sums.sorted.terms[term].row - first_row : rows;
  }
#pragma unroll
  for (const std::int64_t row : found) {
    if (row >= 0 && row < rows) touched[row] = true;
  }
  __syncthreads();
}

__device__ __forceinline__ void mark_by_search(const SortedIds& sorted, std::int64_t first_row,
                                               int rows, bool* touched) {
  const int runs = sorted.totals->runs;
  const int terms = sorted.totals->terms;
  const auto row_in_tile = [&](int run) {
    const int start = sorted.starts[min(run, runs)];
    return start < terms ? sorted.terms[start].row - first_row : rows;
  };
  // It has a probe for each thread, until the tile's first run is near.
  int run = 0;
  for (int range = runs; range > 2 * sum_threads;) {
    range = (range + sum_threads - 1) / sum_threads;
    run += range * __syncthreads_count(row_in_tile(run + ((thread_index() + 1) * range)) < 0);
  }
  for (bool passed = false; !passed; run += sum_threads) {
    const int own = run + thread_index();
    const std::int64_t row = row_in_tile(own);
    if (row >= 0 && row < rows && sorted.starts[own] != sorted.starts[own + 1]) touched[row] = true;
    passed = __syncthreads_or(row >= rows) != 0;
  }
}

__device__ __forceinline__ void zero_untouched_rows(const RowSums& sums, int tile) {
  sums.zeroing.zero_unmarked(tile, [&](std::int64_t first_row, int rows, bool* touched) {
    if (sums.problem.lookup.count <= few_ids) {
      mark_among_few(sums, first_row, rows, touched);
    } else {
      mark_by_search(sums.sorted, first_row, rows, touched);
    }
  });
}

template <int Width, Source From>
__global__ void __launch_bounds__(sum_threads, 3)
    row_sums_kernel(const __grid_constant__ RowSums sums, Slab slab, unsigned summing_blocks,
                    int ahead) {
  await_inputs();
  admit_next_kernel();
  if (blockIdx.x < summing_blocks) {
    sum_window<Width, From>(sums, slab, ahead);
  } else {
    zero_untouched_rows(sums, static_cast<int>(blockIdx.x - summing_blocks));
  }
}

}  // namespace

void sum_rows(const RowSums& sums, int vector, const CudaStream& stream) {
  const numerics::TableGradientProblem& problem = sums.problem;
  const auto kernel = for_vector_width(vector, [&](auto width) {
    return for_source(problem,
                      [](auto from) { return row_sums_kernel<decltype(width)::value, from>; });
  });
  const std::int64_t windows =
      std::max<std::int64_t>(numerics::ceil_div(problem.lookup.count, sums.sorted.window_terms), 1);
  const bool fits_cache = problem.lookup.count * problem.width <= most_cached_floats;
  const int ahead = fits_cache ? 2 * row_fan_in : terms_ahead;
  RowZeroing left = sums.zeroing;
  RowSums own = sums;
  sums.partials.for_each_slab(vector, [&](Slab slab) {
    const int columns_left = problem.width - slab.first_column;
    own.zeroing =
        left.split_off(numerics::ceil_div(left.bytes(), columns_left) * slab.vectors * vector);
    const std::int64_t summing = numerics::ceil_div(windows * slab.vectors, sum_threads);
    stream.launch(kernel, summing + own.zeroing.tiles(), sum_threads, own, slab,
                  static_cast<unsigned>(summing), ahead);
  });
}

}  // namespace dlops::cuda
