#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "numerics/basics.hpp"

namespace dlops::cpu {

inline constexpr int strip_columns = 512;

/// A TreeAccumulator for each column of a strip. It is always inlined, so that the loops are
/// vectorised for the caller's target.
template <int Levels>
class ColumnTrees {
 public:
  explicit ColumnTrees(int columns) : columns_(columns) {}

  DLOPS_SHARED void push(const float* values) {
    const int top = std::min(std::countr_one(count_++), Levels - 1);  // the bound is for g++ 13
    float* const to = subtrees_[top];
    if (top == 0) std::copy_n(values, columns_, to);
    for (int level = 0; level < top; ++level, values = to) {
#pragma omp simd
      for (int i = 0; i < columns_; ++i) to[i] = subtrees_[level][i] + values[i];
    }
  }

  DLOPS_SHARED void total(float* to) const {
    std::fill_n(to, columns_, 0.0F);
    for (std::uint64_t held = count_; held != 0; held &= held - 1) {
      const float* const subtree = subtrees_[std::countr_zero(held)];
#pragma omp simd
      for (int i = 0; i < columns_; ++i) to[i] += subtree[i];
    }
  }

 private:
  alignas(64) float subtrees_[Levels][strip_columns];
  std::uint64_t count_ = 0;
  int columns_;
};

}  // namespace dlops::cpu
