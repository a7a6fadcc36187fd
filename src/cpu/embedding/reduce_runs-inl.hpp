// The row sum of docs/numerics.md over consecutive runs of terms, compiled once for each target.
// Threads share the terms and not the runs, so that one long run keeps them all busy.

#if defined(DLOPS_CPU_EMBEDDING_REDUCE_RUNS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_EMBEDDING_REDUCE_RUNS_INL
#undef DLOPS_CPU_EMBEDDING_REDUCE_RUNS_INL
#else
#define DLOPS_CPU_EMBEDDING_REDUCE_RUNS_INL
#endif

#include <atomic>
#include <ranges>
#include <utility>

#include "cpu/embedding/embedding.hpp"
#include "cpu/floats-inl.hpp"
#include "cpu/parallel.hpp"
#include "cpu/specialise.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

/// A thread takes the two lowest levels of the sum at once.
inline constexpr std::int64_t node_terms =
    std::int64_t{numerics::row_fan_in} * numerics::row_fan_in;
/// Wider rows take several passes, so that the sums stay in the first-level cache.
inline constexpr int pass_columns = 1024;

/// So that passes which run at the same time can each have their own.
inline constexpr std::int64_t least_partials = 64;

struct Columns {
  int first;
  int count;
};

/// Calls `body(column, step)` for each column. `step` turns a stride into an offset, and ignores it
/// if all are 1, so that the loop vectorises.
template <class Body>
HWY_INLINE void for_each_column(bool packed, int columns, const Body& body) {
  if (packed) {
#pragma omp simd
    for (int column = 0; column < columns; ++column)
      body(column, [column](std::int64_t) { return column; });
  } else {
    for (int column = 0; column < columns; ++column)
      body(column, [column](std::int64_t stride) { return column * stride; });
  }
}

struct Sums {
  alignas(64) float at[pass_columns];

  HWY_INLINE void clear(int columns) { std::fill_n(at, columns, 0.0F); }

  /// The first term of a chain needs no `clear`.
  HWY_INLINE void add(bool first, float factor, Source term, std::int64_t term_stride,
                      int columns) {
    alignas(64) float widened[pass_columns];
    const FloatRun run = floats_of(term, term_stride, columns, widened);
    const float* const row = run.data;
    const std::int64_t stride = run.stride;
    float* const sums = at;
    if (first) {
      for_each_column(stride == 1, columns, [=](int column, auto step) {
        sums[column] = numerics::fma(factor, row[step(stride)], 0.0F);
      });
    } else {
      for_each_column(stride == 1, columns, [=](int column, auto step) {
        sums[column] = numerics::fma(factor, row[step(stride)], sums[column]);
      });
    }
  }

  HWY_INLINE void merge(const Sums& later, int columns) {
#pragma omp simd
    for (int column = 0; column < columns; ++column) at[column] += later.at[column];
  }

  HWY_INLINE void finish(float divisor, int columns) {
    if (divisor == 1.0F) {
#pragma omp simd
      for (int column = 0; column < columns; ++column)
        at[column] = numerics::finish_row_sum(at[column], 1.0F);
    } else {
#pragma omp simd
      for (int column = 0; column < columns; ++column)
        at[column] = numerics::finish_row_sum(at[column], divisor);
    }
  }
};

/// Consecutive runs, none of them empty, that together have no more terms than a chain.
struct ShortRuns {
  std::int64_t first;
  int count;
  std::int64_t bounds[numerics::row_fan_in + 1];
};

/// `start(run)` is where a run's terms begin, and `start(runs)` their number.
/// `chain(state, begin, end, columns)` sets a State to a chain's result.
/// `emit(run, state, columns)` gets each run's result once for each pass.
/// If `is_direct`, `direct(short_runs, columns)` does both for the runs of one chain.
template <class State, class Start, class Chain, class Emit, class Direct>
struct RunReduction {
  std::int64_t runs;
  Start start;
  Chain chain;
  Emit emit;
  Direct direct;
  bool is_direct;
  State* partials;  ///< from `take_partials`

  /// What `reduce_nodes` has left for later.
  struct Leftovers {
    std::atomic<bool> long_runs = false;
    std::atomic<bool> empty_runs = false;
  };

  void run(int width, int threads) const {
    if (width == 0) return;
    const std::int64_t terms = start(runs);
    const std::int64_t together = concurrent_passes(width, threads);
    const std::int64_t passes =
        numerics::round_up(numerics::ceil_div(width, pass_columns), together);
    const std::int64_t step = numerics::round_up(numerics::ceil_div(width, passes), 16);
    for (std::int64_t first = 0; first < width; first += together * step) {
      // Calls `body(pass, begin, end, columns)` for the ranges of each of these passes.
      const auto share = [&](std::int64_t size, std::int64_t grain, const auto& body) {
        const std::int64_t ranges = numerics::ceil_div(size, grain);
        parallel_for(threads, ranges * together, [&](std::int64_t task, int) {
          const std::int64_t column = first + (task / ranges * step);
          if (column >= width) return;
          RunReduction pass = *this;
          pass.partials += task / ranges * numerics::partial_slots(terms, node_terms);
          const std::int64_t begin = task % ranges * grain;
          body(pass, begin, std::min(begin + grain, size),
               Columns{static_cast<int>(column), static_cast<int>(std::min(step, width - column))});
        });
      };
      Leftovers left;
      // Each range begins with a search, so a thread gets only enough of them to even out the work.
      const std::int64_t grain = std::max(grain_for(std::min<std::int64_t>(step, width)),
                                          numerics::ceil_div(terms + 1, std::int64_t{8} * threads));
      // One place more than there are terms, for empty runs at the end.
      share(terms + 1, std::min(node_terms, grain),
            [&](const RunReduction& pass, std::int64_t begin, std::int64_t end, Columns columns) {
              pass.reduce_nodes(begin, end, columns, left);
            });
      share(left.long_runs ? terms : 0, node_terms,
            [](const RunReduction& pass, std::int64_t begin, std::int64_t, Columns columns) {
              pass.join_nodes(begin, columns);
            });
      share(left.empty_runs ? runs : 0, grain_for(step),
            [](const RunReduction& pass, std::int64_t begin, std::int64_t end, Columns columns) {
              pass.emit_empty_runs(begin, end, columns);
            });
    }
  }

  /// Where one node is much of a thread's share of the terms, threads split its columns.
  [[nodiscard]] std::int64_t concurrent_passes(int width, int threads) const {
    constexpr int least_columns = 64;
    const std::int64_t terms = start(runs);
    if (terms * width < 4 * task_elements || terms >= node_terms * threads) return 1;
    std::int64_t longest = 0;
    for (int probe = 0; probe < threads; ++probe) {
      const std::int64_t run = first_run_from((terms * probe / threads) + 1) - 1;
      longest = std::max(longest, std::min(start(run + 1) - start(run), node_terms));
    }
    const std::int64_t slots =
        std::max<std::int64_t>(numerics::partial_slots(terms, node_terms), 1);
    return std::max<std::int64_t>(
        1, std::min({numerics::ceil_div(4 * longest * threads, terms), std::int64_t{threads},
                     std::int64_t{width / least_columns}, least_partials / slots}));
  }

  [[nodiscard]] std::int64_t first_run_from(std::int64_t term) const {
    return *std::ranges::partition_point(
        std::views::iota(std::int64_t{0}, runs + 1),
        [&](std::int64_t run) { return run < runs && start(run) < term; });
  }

  [[nodiscard]] State& partial(std::int64_t run_begin, std::int64_t node) const {
    return partials[numerics::partial_slot(run_begin + (node * node_terms), node_terms, node == 0)];
  }

  void reduce_node(State& state, std::int64_t begin, std::int64_t run_end, Columns columns) const {
    const std::int64_t end = std::min(begin + node_terms, run_end);
    State later;  // NOLINT(*-member-init): `chain` sets it
    std::int64_t at = begin;
    do {
      chain(at == begin ? state : later, at, std::min(at + numerics::row_fan_in, end), columns);
      if (at != begin) state.merge(later, columns.count);
      at += numerics::row_fan_in;
    } while (at < end);
  }

  /// Takes the nodes that begin in [begin, end).
  void reduce_nodes(std::int64_t begin, std::int64_t end, Columns columns, Leftovers& left) const {
    std::int64_t run = first_run_from(begin);
    if (run > 0) {
      const std::int64_t run_begin = start(run - 1);
      const std::int64_t node = numerics::ceil_div(begin - run_begin, node_terms);
      if (const std::int64_t at = run_begin + (node * node_terms); at < std::min(end, start(run)))
        reduce_node(partial(run_begin, node), at, start(run), columns);
    }
    State state;  // NOLINT(*-member-init): `reduce_node` sets it
    for (std::int64_t next = start(run); run < runs && next < end; ++run) {
      const std::int64_t first = std::exchange(next, start(run + 1));
      if (first == next) {
        if (!left.empty_runs) left.empty_runs = true;
      } else if (next - first > node_terms) {
        reduce_node(partial(first, 0), first, next, columns);
        left.long_runs = true;
      } else if (next - first > numerics::row_fan_in || !is_direct) {
        reduce_node(state, first, next, columns);
        emit(run, state, columns);
      } else {
        ShortRuns together;  // NOLINT(*-member-init): set below
        together.first = run;
        together.bounds[0] = first;
        int count = 1;
        const Start start_of = start;  // a copy, which the stores cannot alias
        for (const std::int64_t last = runs - 1; run < last && next < end; ++run) {
          const std::int64_t after = start_of(run + 2);
          if (after == next || after - first > numerics::row_fan_in) break;
          together.bounds[count++] = std::exchange(next, after);
        }
        together.bounds[count] = next;
        together.count = count;
        direct(together, columns);
      }
    }
  }

  /// Apart from the others, as any number of them can begin at one term.
  void emit_empty_runs(std::int64_t run, std::int64_t end_run, Columns columns) const {
    State state;  // NOLINT(*-member-init): `chain` sets it
    for (; run < end_run; ++run) {
      if (start(run) != start(run + 1)) continue;
      chain(state, 0, 0, columns);
      emit(run, state, columns);
    }
  }

  /// Finishes the long run that begins within `node_terms` from `begin`, if there is one.
  void join_nodes(std::int64_t begin, Columns columns) const {
    const std::int64_t run = first_run_from(begin + node_terms) - 1;
    const std::int64_t run_begin = start(run);
    const std::int64_t nodes = numerics::ceil_div(start(run + 1) - run_begin, node_terms);
    if (run_begin < begin || nodes < 2) return;
    for (std::int64_t child = 1; child < nodes; child *= numerics::row_fan_in) {
      const std::int64_t parent = child * numerics::row_fan_in;
      for (std::int64_t node = child; node < nodes; node += child) {
        if (node % parent != 0)
          partial(run_begin, node - (node % parent)).merge(partial(run_begin, node), columns.count);
      }
    }
    emit(run, partial(run_begin, 0), columns);
  }
};

template <class State>
State* take_partials(std::int64_t terms, core::Workspace& workspace) {
  const std::int64_t slots = numerics::partial_slots(terms, node_terms);
  return workspace.take<State>(slots == 0 ? 0 : std::max(slots, least_partials));
}

template <class State, class Start, class Chain, class Emit, class Direct>
void reduce_runs(std::int64_t runs, Start start, Chain chain, Emit emit, Direct direct,
                 bool is_direct, State* partials, int width, int threads) {
  RunReduction<State, Start, Chain, Emit, Direct>{runs,   start,     chain,   emit,
                                                  direct, is_direct, partials}
      .run(width, threads);
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
