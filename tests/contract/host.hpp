#pragma once

// Reading, writing and indexing an op's packed host views, for the contract and the reference.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "dlops/dlops.hpp"
#include "support/array.hpp"
#include "support/layouts.hpp"

namespace dlops::test {

/// A view's elements; none if it is absent.
template <class T = float>
std::vector<T> elements(const ConstTensorView& view) {
  std::vector<T> values(view.present() ? view.numel() : 0);
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = static_cast<T>(load_element(view.data(), view.dtype(), i));
  }
  return values;
}

/// One element, or `fallback` if the view is absent.
inline double element_or(const ConstTensorView& view, std::int64_t index, double fallback) {
  return view.present() ? load_element(view.data(), view.dtype(), index) : fallback;
}

template <class T>
T number(const BasicScalar<T>& scalar) {
  return scalar.is_view() ? static_cast<T>(load_element(scalar.data(), scalar.dtype(), 0))
                          : scalar.value();
}

/// Overwrites or adds to one element, if the view is present.
inline void put(const Gradient& out, std::int64_t index, float value) {
  if (!out.present()) return;
  float& element = out.data<float>()[index];
  element = out.accumulate ? element + value : value;
}

/// The product of the sizes of the axes [begin, end).
inline std::int64_t extent(const Layout& layout, int begin, int end) {
  std::int64_t product = 1;
  for (int axis = begin; axis < end; ++axis) product *= layout.size(axis);
  return product;
}

/// A copy of a tensor as rows along its last axis, so that a dot product reads two rows.
template <class T>
class Rows {
 public:
  /// `layout` says where the tensor lies in `values`.
  Rows(const std::vector<T>& values, const Layout& layout)
      : values_(layout.numel()), length_(layout.size(-1)) {
    for_each_offset(layout, [&](std::int64_t i, std::int64_t at) { values_[i] = values[at]; });
  }

  std::span<const T> operator[](std::int64_t row) const {
    return std::span{values_}.subspan(row * length_, length_);
  }

 private:
  std::vector<T> values_;
  std::int64_t length_;
};

template <class T>
Rows<T> rows_of(const std::vector<T>& matrix, std::int64_t rows, std::int64_t columns) {
  return {matrix, Layout{{rows, columns}}};
}

template <class T>
Rows<T> columns_of(const std::vector<T>& matrix, std::int64_t rows, std::int64_t columns) {
  return {matrix, Layout{{columns, rows}, {1, columns}}};
}

/// A Gemm operand broadcast to the batches of `c`.
template <class T>
Rows<T> batched_rows(const ConstTensorView& operand, bool transposed, const Layout& c) {
  const ConstTensorView view = transposed ? operand.transpose() : operand;
  Dims shape;
  Dims strides;
  for (int axis = -c.rank(); axis < 0; ++axis) {
    const bool broadcast = axis < -2 && (axis < -view.rank() || view.size(axis) == 1);
    shape.push_back(broadcast ? c.size(axis) : view.size(axis));
    strides.push_back(broadcast ? 0 : view.stride(axis));
  }
  return {elements<T>(operand), Layout{shape, strides}};
}

/// Calls `visit(index in c, row of a, column of b)` for each element of `c`.
template <class T, class Visit>
void for_each_product(const Gemm& op, Visit visit) {
  const Rows<T> a = batched_rows<T>(op.a, op.transpose_a, op.c);
  const Rows<T> b = batched_rows<T>(op.b, !op.transpose_b, op.c);
  const std::int64_t m = op.c.size(-2);
  const std::int64_t n = op.c.size(-1);
  for (std::int64_t i = 0; i < op.c.numel(); ++i)
    visit(i, a[i / n], b[(i / (m * n) * n) + (i % n)]);
}

/// Calls `visit(row-major index, row of left, row of right)` for each element of `out`.
template <class T, class Visit>
void for_each_product(const Layout& out, const Rows<T>& left, const Rows<T>& right, Visit visit) {
  const std::int64_t n = out.size(-1);
  for (std::int64_t i = 0; i < out.numel(); ++i) visit(i, left[i / n], right[i % n]);
}

/// For each element of `shape`, the index of the element of `smaller` that broadcasts to it.
inline std::vector<std::int64_t> broadcast_indices(const Dims& smaller, const Dims& shape) {
  const Layout packed{smaller};
  Dims strides;
  for (int axis = -shape.size(); axis < 0; ++axis)
    strides.push_back(axis < -packed.rank() || packed.size(axis) == 1 ? 0 : packed.stride(axis));
  const Layout spread{shape, strides};
  std::vector<std::int64_t> indices(spread.numel());
  for_each_offset(spread, [&](std::int64_t i, std::int64_t at) { indices[i] = at; });
  return indices;
}

/// An optional weight for each element of `shape`.
inline std::vector<float> broadcast_weights(const ConstTensorView& view, const Dims& shape) {
  std::vector<float> weights;
  for (const std::int64_t index : broadcast_indices(view.shape(), shape))
    weights.push_back(static_cast<float>(element_or(view, index, 1)));
  return weights;
}

using Line = std::vector<std::int64_t>;

/// For each element of `reduced`, the indices of those of `shape` that it stands for, in order.
inline std::vector<Line> lines_of(const Dims& shape, const Dims& reduced) {
  std::vector<Line> lines(Layout{reduced}.numel());
  std::int64_t index = 0;
  for (const std::int64_t line : broadcast_indices(reduced, shape)) lines[line].push_back(index++);
  return lines;
}

inline std::vector<Line> lines_along(const Layout& layout, int axis) {
  Dims reduced = layout.shape();
  reduced[axis < 0 ? axis + layout.rank() : axis] = 1;
  return lines_of(layout.shape(), reduced);
}

template <class T = float>
std::vector<T> elements(const ConstTensorView& view, const Line& line) {
  std::vector<T> values;
  for (const std::int64_t index : line)
    values.push_back(static_cast<T>(element_or(view, index, 0)));
  return values;
}

/// CrossEntropy's logits and targets as rows of classes.
class ClassRows {
 public:
  explicit ClassRows(const CrossEntropy& op)
      : op_(op),
        axis_(op.logits.rank() == 1 ? 0 : 1),
        inner_(extent(op.logits, axis_ + 1, op.logits.rank())) {}
  explicit ClassRows(const NllLoss& op)
      : ClassRows(CrossEntropy{.logits = op.input,
                               .target = op.target,
                               .class_weight = op.class_weight,
                               .ignore_index = op.ignore_index}) {}

  [[nodiscard]] std::int64_t rows() const { return extent(op_.logits, 0, axis_) * inner_; }
  [[nodiscard]] std::int64_t classes() const { return op_.logits.size(axis_); }
  [[nodiscard]] bool has_labels() const { return is_integer(op_.target.dtype()); }

  [[nodiscard]] std::int64_t index(std::int64_t row, std::int64_t c) const {
    return (((row / inner_ * classes()) + c) * inner_) + (row % inner_);
  }
  [[nodiscard]] std::int64_t label(std::int64_t row) const {
    return static_cast<std::int64_t>(element_or(op_.target, row, 0));
  }
  [[nodiscard]] bool ignored(std::int64_t row) const {
    return has_labels() && label(row) == op_.ignore_index;
  }
  [[nodiscard]] float logit(std::int64_t row, std::int64_t c) const {
    return op_.logits.data<float>()[index(row, c)];
  }
  [[nodiscard]] float probability(std::int64_t row, std::int64_t c) const {
    if (has_labels()) return label(row) == c ? 1.0F : 0.0F;
    return op_.target.data<float>()[index(row, c)];
  }
  [[nodiscard]] float weight(std::int64_t c) const {
    return static_cast<float>(element_or(op_.class_weight, c, 1));
  }

 private:
  CrossEntropy op_;
  int axis_;
  std::int64_t inner_;
};

}  // namespace dlops::test
