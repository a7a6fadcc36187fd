#pragma once

// A thread's share of the sorted terms, and how it reads their rows of `grad_y`.

#include "cuda/embedding/row_sums.cuh"

namespace dlops::cuda {

enum class Source : std::uint8_t { ids, bags, maxima };

/// Calls `choose` with the problem's as a constant.
template <class Choose>
auto for_source(const numerics::TableGradientProblem& problem, const Choose& choose) {
  if (problem.is_max()) return choose(std::integral_constant<Source, Source::maxima>{});
  if (problem.has_bags) return choose(std::integral_constant<Source, Source::bags>{});
  return choose(std::integral_constant<Source, Source::ids>{});
}

template <Source From, int Count>
__device__ __forceinline__ void find_rows(const numerics::BatchRows<const AnyFloat>& grad_y,
                                          const std::uint32_t (&sources)[Count],
                                          std::int64_t (&offsets)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) offsets[i] = sources[i] * grad_y.map.outer_stride;
  if (From == Source::ids && grad_y.map.inner_axes != 0) {
#pragma unroll
    for (int i = 0; i < Count; ++i) offsets[i] = grad_y.map.offset(sources[i]);
  }
}

/// The chains that start in a window: perhaps a later one of a long run, then whole short runs, and
/// then perhaps the first of a long run.
struct Window {
  int begin, end;
  int first_run;
  Run first, last;  ///< the runs at the window's start, and just past it

  __device__ Window(const SortedIds& sorted, int window, int terms) {
    const int low = window * sorted.window_terms;
    const int high = min(low + sorted.window_terms, terms);
    first_run = sorted.window_runs[window];
    const int last_run = sorted.window_runs[high < terms ? window + 1 : window];
    first = sorted.run_at(first_run);
    last = high < terms ? sorted.run_at(last_run) : Run{terms, terms};
    begin = min(first.chain_from(low), first.end);
    end = min(last.chain_from(high), last.end);
    if (begin == first.end) ++first_run;
  }

  /// The run that a chain belongs to.
  [[nodiscard]] __device__ Run run_of(Run chain) const {
    if (chain.begin < first.end) return first;
    return chain.begin >= last.begin ? last : chain;
  }
};

/// Terms from `first` on, with the last one repeated past `end`.
template <int Width, Source From>
struct Batch {
  /// Narrow rows have registers to spare for more loads in flight.
  static constexpr int size = Width == 1 && From == Source::ids ? 16 : 8;

  float factors[size];
  Floats<Width> values[size];
  unsigned chain_ends = 0;  ///< a bit for each term

  __device__ __forceinline__ Batch(const RowSums& sums, int first, int end, int column) {
    const auto& grad_y = sums.problem.grad_y;
    numerics::Occurrence terms[size + 1];
    std::uint32_t sources[size];
#pragma unroll
    for (int i = 0; i <= size; ++i) terms[i] = sums.sorted.terms[min(first + i, end - 1)];
#pragma unroll
    for (int i = 0; i < size; ++i) {
      const BagTerm source = From == Source::ids ? BagTerm{terms[i].position, 1.0F}
                                                 : sums.bag_terms[min(first + i, end - 1)];
      sources[i] = source.bag;
      factors[i] = From == Source::bags ? source.factor : 1.0F;
    }
#pragma unroll
    for (int i = 0; i < size; ++i) chain_ends |= terms[i].row != terms[i + 1].row ? 1U << i : 0;
    if (end - first <= size) chain_ends |= 1U << (end - first - 1);

    std::int64_t offsets[size];
    find_rows<From>(grad_y, sources, offsets);
    const auto columns = grad_y.data + (column * grad_y.column_stride);
    if constexpr (From == Source::maxima) {
      const unsigned won = columns_won(sums.problem, terms, sources, column);
      load_rows(
          columns, offsets,
          [&](int i) { return ((won >> (i * Width)) & ((1U << Width) - 1)) != 0; }, values);
#pragma unroll
      for (int i = 0; i < size * Width; ++i) {
        if (((won >> i) & 1) == 0) values[i / Width].at[i % Width] = 0.0F;
      }
    } else {
      load_rows(columns, offsets, [](int) { return true; }, values);
    }
  }

  /// A bit for each column of each term, set where it gave its bag's maximum. Few are.
  static __device__ __forceinline__ unsigned columns_won(
      const numerics::TableGradientProblem& problem, const numerics::Occurrence* terms,
      const std::uint32_t* bags, int column) {
    const auto* const columns = reinterpret_cast<const float*>(problem.max_positions.at(0, column));
    Floats<Width> winners[size];
#pragma unroll
    for (int i = 0; i < size; ++i)
      winners[i] = load<Width>(columns + (bags[i] * problem.max_positions.row_stride));
    unsigned won = 0;
#pragma unroll
    for (int i = 0; i < size * Width; ++i) {
      const auto winner =
          static_cast<std::uint32_t>(numerics::to_bits(winners[i / Width].at[i % Width]));
      won |= winner == terms[i / Width].position ? 1U << i : 0;
    }
    return won;
  }
};

/// Has more of `grad_y` on its way than there are registers for.
__device__ __forceinline__ void prefetch_terms(const RowSums& sums, int begin, int end,
                                               int column) {
  const auto& grad_y = sums.problem.grad_y;
  if (grad_y.map.inner_axes != 0) return;
  const auto columns = grad_y.data + (column * grad_y.column_stride);
  const std::int64_t row_bytes = grad_y.map.outer_stride * columns.element_bytes();
  constexpr int batch = 8;
#pragma unroll 1
  for (; begin < end; begin += batch) {
    std::uint32_t sources[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i)
      sources[i] = sums.sorted.terms[min(begin + i, end - 1)].position;
#pragma unroll
    for (const std::uint32_t source : sources)
      prefetch(columns.as<std::byte>() + (source * row_bytes));
  }
}

}  // namespace dlops::cuda
