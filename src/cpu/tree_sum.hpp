#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "numerics/tree.hpp"

namespace dlops::cpu {

// Always inlined, so that the loops are vectorised for the caller's target.

/// Terms are produced and folded this many at a time, within the first-level cache.
inline constexpr int tree_block = 1024;

/// The tree of `count` <= tree_block terms, which it overwrites.
template <class Join = numerics::Add, class T>
DLOPS_SHARED T fold_block(T (&terms)[tree_block], int count) {
  alignas(64) T spare[tree_block / 2];
  T* from = terms;
  T* to = spare;
  for (; count > 4; count = (count + 1) / 2) {
    if (count % 2 != 0) from[count] = 0;
    const int pairs = (count + 1) / 2;
#pragma omp simd
    for (int pair = 0; pair < pairs; ++pair)
      to[pair] = Join{}(from[2 * pair], from[(2 * pair) + 1]);
    std::swap(from, to);
  }
  // The last two levels stay in registers, or each would wait for the stores before it.
  const auto term = [&](int i)
                        __attribute__((always_inline)) { return i < count ? from[i] : T{0}; };
  return Join{}(Join{}(term(0), term(1)), Join{}(term(2), term(3)));
}

/// The tree of `count` <= tree_block terms from term(begin) on, without its last +0.
template <class T, class Join, class Term>
DLOPS_SHARED T block_tree(std::int64_t begin, int count, const Term& term) {
  alignas(64) T terms[tree_block];
#pragma omp simd
  for (int i = 0; i < count; ++i) terms[i] = term(begin + i);
  return fold_block<Join>(terms, count);
}

/// The tree of term(begin), ..., term(end - 1).
template <class T, class Join = numerics::Add, class Term>
DLOPS_SHARED T tree_sum(std::int64_t begin, std::int64_t end, const Term& term) {
  numerics::TreeAccumulator<T, Join> tree;
  for (; begin < end; begin += tree_block) {
    const int count = static_cast<int>(std::min<std::int64_t>(tree_block, end - begin));
    tree.push(block_tree<T, Join>(begin, count, term));
  }
  return tree.total();
}

template <class Join = numerics::Add, class T>
DLOPS_SHARED T tree_sum_of(const T* terms, std::int64_t count) {
  numerics::TreeAccumulator<T, Join> tree;
  for (std::int64_t i = 0; i < count; ++i) tree.push(terms[i]);
  return tree.total();
}

}  // namespace dlops::cpu
