#pragma once

#include <optional>

#include "core/lowering/conversion_queue.hpp"
#include "core/lowering/lstm.hpp"
#include "core/lowering/lstm_sizes.hpp"
#include "core/lowering/strided.hpp"

namespace dlops::core {

template <class Op>
inline constexpr IndexNames length_names{Op::name, "lengths", "steps"};

/// The steps from which both passes are built. While the workspace is sizing, scratch is null and
/// they launch nothing.
class LstmPass {
 protected:
  template <class T>
  using Sequence = numerics::Sequence<T>;
  template <class T>
  using Matrix = numerics::Matrix<T>;

  /// Checks the lengths.
  LstmPass(const LstmForward& op, const Workspace& workspace, const LstmRoutines& routines,
           const IndexNames& names);

  template <class T>
  static T* advanced(T* data, std::int64_t count) {
    return data == nullptr ? nullptr : data + count;
  }

  template <class T>
  [[nodiscard]] Sequence<T> packed(T* data, std::int64_t columns) const {
    return {data, sizes_.samples * columns, columns};
  }
  template <class T = float>
  Sequence<T> take(std::int64_t columns) {
    return packed(workspace_.take<T>(sizes_.rows() * columns), columns);
  }
  [[nodiscard]] Sequence<float> saved(std::int64_t offset, std::int64_t columns) const {
    float* const data = advanced(op_.saved->memory.data<float>(), offset);
    return is_compact_ ? Sequence<float>{data, columns, 0} : packed(data, columns);
  }
  [[nodiscard]] Sequence<float> saved_output(std::int64_t layer) const {
    return saved(sizes_.saved_output(layer), sizes_.outputs());
  }

  template <class T>
  [[nodiscard]] Sequence<T> in_layout(T* data, const Layout& layout) const {
    return {data, step_along(layout, op_.batch_first ? -2 : -3),
            step_along(layout, op_.batch_first ? -3 : -2), column_stride_of(layout)};
  }

  /// `x`, `y` or one of their gradients. One in f16 or bf16 goes by way of scratch.
  template <class Void>
  [[nodiscard]] auto sequence_of(const BasicView<Void>& view, bool read = true) {
    using T = std::remove_pointer_t<decltype(view.template data<float>())>;
    if (!view.present() || view.numel() == 0) return Sequence<T>{};
    if (!is_narrow(view.dtype())) return in_layout(view.template data<float>(), view);
    return in_layout(floats_.packed(view, read), Layout(view.shape()));
  }

  /// Completes an output that came from `sequence_of`.
  void write_back(const TensorView& view, const Sequence<float>& rows) {
    if (is_narrow(view.dtype())) floats_.write_back(view, rows.data);
  }

  /// A weight or a bias of the recurrence.
  Matrix<const float> widened(const ConstTensorView& weight);

  /// One cell's part of a packed state.
  template <class T>
  [[nodiscard]] Sequence<T> state_of(T* all, std::int64_t cell, std::int64_t columns) const {
    return {advanced(all, cell * sizes_.samples * columns), 0, columns};
  }

  /// One direction's columns of a layer's output.
  template <class T>
  [[nodiscard]] Sequence<T> part_of(Sequence<T> output, int direction) const {
    output.data = advanced(output.data, direction * sizes_.width * output.column_stride);
    return output;
  }

  /// Whether one stride leads through all rows in time-major order, as `as_matrix` needs.
  [[nodiscard]] bool is_matrix(const Sequence<const float>& rows) const {
    return sizes_.steps <= 1 || sizes_.samples <= 1 ||
           rows.step_stride == sizes_.samples * rows.sample_stride;
  }
  template <class T>
  [[nodiscard]] Matrix<T> as_matrix(const Sequence<T>& rows) const {
    return {rows.data, sizes_.samples == 1 ? rows.step_stride : rows.sample_stride,
            rows.column_stride};
  }

  /// `x` where it lies, in its own dtype, if `is_matrix` would hold.
  [[nodiscard]] std::optional<Matrix<const numerics::AnyFloat>> x_as_matrix() const;

  template <class Problem>
  [[nodiscard]] Problem recurrence() const {
    Problem problem{};
    problem.batch = batch_;
    problem.hidden = sizes_.hidden;
    problem.width = sizes_.width;
    problem.projects = sizes_.projects;
    problem.output_dtype = op_.y.dtype();
    problem.factors = factors_;
    problem.direction_count = sizes_.directions;
    return problem;
  }

  void multiply(numerics::MixedProduct product);
  void move(const numerics::RowMove& rows);
  /// A packed copy, with zeros in the padding.
  Sequence<float> staged(const Sequence<const float>& rows, std::int64_t columns);
  /// Applies the mask of a layer's output. Both are packed, and may be the same.
  void drop(std::int64_t layer, const float* from, float* to);

  const LstmForward& op_;
  const LstmSizes sizes_;
  const LstmRoutines& routines_;
  const DType factors_;    ///< f32 unless on tensor cores
  const bool is_compact_;  ///< whether there is a saved state, and it leaves out the padding
  Workspace workspace_;
  ConversionQueue floats_{workspace_, routines_.convert};
  numerics::Batch batch_;
};

}  // namespace dlops::core
