#include <fmt/core.h>
#include <array>
#include <optional>

#include "core/lowering/product.hpp"

namespace dlops::core {

using numerics::AnyFloat;
using numerics::Matrix;
using numerics::MixedProduct;

namespace {

struct BatchAxis {
  std::int64_t size = 1;
  std::int64_t a = 0, b = 0, c = 0;  ///< strides

  [[nodiscard]] bool continues_into(const BatchAxis& inner) const {
    return a == inner.a * inner.size && b == inner.b * inner.size && c == inner.c * inner.size;
  }
};

/// The stride between rows when all leading axes are taken as one, if there is such a stride.
std::optional<std::int64_t> row_stride(const Layout& layout) {
  std::int64_t stride = 0;
  std::int64_t rows = 1;
  for (int axis = layout.rank() - 2; axis >= 0 && layout.numel() > 0; --axis) {
    if (layout.size(axis) == 1) continue;
    if (rows == 1) stride = layout.stride(axis);
    if (layout.stride(axis) != stride * rows) return std::nullopt;
    rows *= layout.size(axis);
  }
  return stride;
}

std::int64_t row_count(const Layout& layout) {
  std::int64_t rows = 1;
  for (int axis = 0; axis < layout.rank() - 1; ++axis) rows *= layout.size(axis);
  return rows;
}

template <class T>
Matrix<T> packed_matrix(T* data, std::int64_t rows, std::int64_t columns) {
  return {data, rows == 1 ? 0 : columns, columns == 1 ? 0 : 1};
}

template <class Void>
MatrixOf<Void> strided_as_matrix(const BasicView<Void>& view, Workspace& workspace, bool read,
                                 bool packed_rows) {
  const std::optional<std::int64_t> stride = row_stride(view);
  if (stride && (!packed_rows || view.size(-1) == 1 || view.stride(-1) == 1)) {
    return {{view.data(), view.dtype()}, *stride, step_along(view, -1)};
  }
  return packed_matrix(workspace.packed<float>(view, read), row_count(view), view.size(-1));
}

/// A [..., features] view as a matrix, by way of scratch if its strides do not allow that.
template <class Void>
inline MatrixOf<Void> as_matrix(const BasicView<Void>& view, Workspace& workspace, bool read,
                                bool packed_rows = false) {
  if (!view.present()) return {};
  if (view.contiguous() && view.numel() > 0) {
    const std::int64_t columns = view.shape()[view.rank() - 1];
    return {
        {view.data(), view.dtype()}, view.numel() == columns ? 0 : columns, columns == 1 ? 0 : 1};
  }
  return strided_as_matrix(view, workspace, read, packed_rows);
}

template <class Op>
void lower_any(const Op& op, Workspace workspace, const Multiply& multiply,
               [[maybe_unused]] const GradZStep& activation_backward, [[maybe_unused]] GradZ kept) {
  if constexpr (std::is_same_v<Op, DenseBackward>) {
    lower(op, workspace, multiply, activation_backward, kept);
  } else {
    lower(op, workspace, multiply);
  }
}

}  // namespace

void submit(MixedProduct& product, const Workspace& workspace, const Multiply& multiply) {
  if (product.m == 0 || product.n == 0) return;
  if (product.k == 0 || product.out.alpha == 0.0F) {
    product.k = 0;
    product.out.alpha = 1;
    product.a = product.b = {};
  }
  multiply(product, workspace);
}

void lower(const Gemm& op, Workspace workspace, const Multiply& multiply) {
  if (op.c.numel() == 0) return;
  MixedProduct product{.m = op.c.size(-2),
                       .n = op.c.size(-1),
                       .k = op.a.size(op.transpose_a ? -2 : -1),
                       .a = op.transpose_a ? matrix_of(op.a).transposed() : matrix_of(op.a),
                       .b = op.transpose_b ? matrix_of(op.b) : matrix_of(op.b).transposed(),
                       .out = {.c = matrix_of(op.c),
                               .alpha = static_cast<float>(op.alpha),
                               .beta = static_cast<float>(op.beta)},
                       .factors = factor_dtype(op)};

  // Innermost first, starting with the rows: a batch that shares b is just more of them.
  std::array<BatchAxis, max_rank> axes{};
  axes[0] = {product.m, product.a.row_stride, 0, product.out.c.row_stride};
  int last = 0;
  for (int axis = -3; axis >= -op.c.rank(); --axis) {
    const bool reads = product.k > 0;
    const BatchAxis next{op.c.size(axis), reads ? step_along(op.a, axis) : 0,
                         reads ? step_along(op.b, axis) : 0, step_along(op.c, axis)};
    if (next.size == 1) continue;
    // Rows that repeat `a` would each be repacked, into far more scratch than `a` takes.
    const bool repeats_rows = last == 0 && reads && next.a == 0;
    if (last == 0 && axes[0].size == 1 && next.b == 0 && !repeats_rows) {
      axes[0] = next;
    } else if (next.continues_into(axes[last]) && !repeats_rows) {
      axes[last].size *= next.size;
    } else {
      axes[++last] = next;
    }
  }
  product.m = axes[0].size;
  product.inner_batch = axes[1].size;
  product.outer_batch = axes[2].size;
  product.a = {product.a.data, axes[0].a, product.a.column_stride, axes[2].a, axes[1].a};
  product.b = {product.b.data, product.b.row_stride, product.b.column_stride, axes[2].b, axes[1].b};
  product.out.c = {product.out.c.data, axes[0].c, product.out.c.column_stride, axes[2].c,
                   axes[1].c};

  std::int64_t repeats = 1;
  for (int axis = 3; axis <= last; ++axis) repeats *= axes[axis].size;
  for (std::int64_t repeat = 0; repeat < repeats; ++repeat) {
    MixedProduct part = product;
    std::int64_t rest = repeat;
    for (int axis = 3; axis <= last; ++axis) {
      const std::int64_t index = rest % axes[axis].size;
      rest /= axes[axis].size;
      part.a.data = part.a.data + index * axes[axis].a;
      part.b.data = part.b.data + index * axes[axis].b;
      part.out.c.data = part.out.c.data + index * axes[axis].c;
    }
    submit(part, workspace, multiply);
  }
}

void lower(const DenseForward& op, Workspace workspace, const Multiply& multiply) {
  MixedProduct product{.m = row_count(op.x),
                       .n = op.weight.size(0),
                       .k = op.weight.size(1),
                       .a = as_matrix(op.x, workspace, true),
                       .b = as_matrix(op.weight, workspace, true),
                       .out = {.c = as_matrix(op.y, workspace, false),
                               .bias = as_matrix(op.bias, workspace, true),
                               .preactivation = as_matrix(op.preactivation, workspace, false),
                               .activation = op.activation},
                       .factors = factor_dtype(op)};
  submit(product, workspace, multiply);
  workspace.write_back(op.y, product.out.c.data.raw);
  workspace.write_back(op.preactivation, product.out.preactivation.data.raw);
}

void lower(const DenseBackward& op, Workspace workspace, const Multiply& multiply,
           const GradZStep& activation_backward, GradZ kept) {
  const DType factors = factor_dtype(op);
  const std::int64_t samples = row_count(op.grad_y);
  const std::int64_t outputs = op.grad_y.size(-1);
  const bool activated = op.activation != Activation::none;
  const bool has_products = op.grad_x.present() || op.grad_weight.present();
  const bool has_first_step = op.grad_bias.present() || (activated && has_products);
  Matrix<const AnyFloat> grad_z = as_matrix(op.grad_y, workspace, true, has_first_step);

  if (has_first_step && outputs > 0) {
    numerics::MixedActivationGradient first{
        .rows = samples, .columns = outputs, .grad_y = grad_z, .activation = op.activation};
    if (activated && has_products) {
      const DType dtype = kept == GradZ::as_factors ? factors : DType::f32;
      const auto bytes = static_cast<std::int64_t>(size_of(dtype));
      first.grad_z = {workspace.take<std::byte>(samples * outputs * bytes), dtype};
      grad_z = {first.grad_z, samples == 1 ? 0 : outputs, outputs == 1 ? 0 : 1};
    }
    Workspace inner = workspace;
    if (activated) {
      const bool from_input = numerics::saves_preactivation(op.activation);
      first.saved = as_matrix(from_input ? op.preactivation : op.y, inner, true, true);
    }
    first.grad_bias = inner.packed(op.grad_bias);
    activation_backward(first, inner);
    inner.write_back(op.grad_bias, first.grad_bias.data);
  }

  // gradient[i, j] = Σ left[i, k] * right[k, j]
  const auto multiply_into = [&](const Gradient& gradient, const Matrix<const AnyFloat>& left,
                                 const ConstTensorView& right, std::int64_t terms) {
    if (!gradient.present()) return;
    Workspace inner = workspace;
    MixedProduct product{.m = row_count(gradient),
                         .n = gradient.size(-1),
                         .k = terms,
                         .a = left,
                         .b = as_matrix(right, inner, true).transposed(),
                         .out = {.c = as_matrix(gradient, inner, gradient.accumulate),
                                 .beta = gradient.accumulate ? 1.0F : 0.0F},
                         .factors = factors};
    submit(product, inner, multiply);
    inner.write_back(gradient, product.out.c.data.raw);
  };
  multiply_into(op.grad_x, grad_z, op.weight, outputs);
  multiply_into(op.grad_weight, grad_z.transposed(), op.x, samples);
}

template <>
std::string_view dtype_refusal(const Gemm& op, Floats floats) {
  return unless_among(floats, op.a, op.b, op.c);
}

template <>
std::string_view dtype_refusal(const DenseForward& op, Floats floats) {
  return unless_among(floats, op.x, op.weight, op.bias, op.y, op.preactivation);
}

template <>
std::string_view dtype_refusal(const DenseBackward& op, Floats floats) {
  return unless_among(floats, op.x, op.weight, op.y, op.grad_y, op.grad_x, op.grad_weight,
                      op.grad_bias, op.preactivation);
}

template <class Op>
void for_each_product(const Op& op, const Stream& stream,
                      const std::function<void(const MixedProduct&)>& visit, GradZ kept) {
  std::size_t unused = 0;
  lower_any(
      op, Workspace(stream, unused),
      [&](const MixedProduct& product, Workspace) { visit(product); },
      [](const numerics::MixedActivationGradient&, Workspace) {}, kept);
}

template <class Op>
Kernel<Op> make_product_kernel(std::string name, DeviceKind device, const Multiply& multiply,
                               const GradZStep& activation_backward,
                               const DescribeProduct& describe, Guarantee guarantee, GradZ kept) {
  const auto routine = [=](const Op& op, Workspace workspace) {
    lower_any(op, workspace, multiply, activation_backward, kept);
  };
  Kernel<Op> kernel = make_kernel<Op>(std::move(name), device, routine, guarantee);
  kernel.describe = [describe, kept](const Op& op, const Stream& stream) {
    std::string text;
    for_each_product(
        op, stream,
        [&](const MixedProduct& product) {
          const std::string line = fmt::format("{} x {} x {}: {}", product.m, product.n, product.k,
                                               describe(product, stream));
          if (!text.ends_with(line)) text += (text.empty() ? "" : "; ") + line;
        },
        kept);
    return text;
  };
  return kernel;
}

template void for_each_product(const Gemm&, const Stream&,
                               const std::function<void(const MixedProduct&)>&, GradZ);
template void for_each_product(const DenseForward&, const Stream&,
                               const std::function<void(const MixedProduct&)>&, GradZ);
template void for_each_product(const DenseBackward&, const Stream&,
                               const std::function<void(const MixedProduct&)>&, GradZ);
template Kernel<Gemm> make_product_kernel(std::string, DeviceKind, const Multiply&,
                                          const GradZStep&, const DescribeProduct&, Guarantee,
                                          GradZ);
template Kernel<DenseForward> make_product_kernel(std::string, DeviceKind, const Multiply&,
                                                  const GradZStep&, const DescribeProduct&,
                                                  Guarantee, GradZ);
template Kernel<DenseBackward> make_product_kernel(std::string, DeviceKind, const Multiply&,
                                                   const GradZStep&, const DescribeProduct&,
                                                   Guarantee, GradZ);

}  // namespace dlops::core
