#pragma once

#include <functional>

#include "core/workspace.hpp"
#include "dlops/ops/dense.hpp"
#include "dlops/ops/gemm.hpp"
#include "numerics/product.hpp"

namespace dlops::core {

/// A back end's GEMM. It gets only products with some output, and the stride of an axis of size 1
/// is 0.
using Multiply = std::function<void(const numerics::MixedProduct&, Workspace)>;
using GradZStep = std::function<void(const numerics::MixedActivationGradient&, Workspace)>;

/// The stride of an axis, counted from the end. One of size 1 may have any; 0 keeps that from
/// steering a choice of kernel.
inline std::int64_t step_along(const Layout& layout, int axis) {
  const int index = layout.rank() + axis;
  return index < 0 || layout.shape()[index] == 1 ? 0 : layout.strides()[index];
}

template <class Void>
using MatrixOf = numerics::Matrix<
    std::conditional_t<std::is_const_v<Void>, const numerics::AnyFloat, numerics::AnyFloat>>;

/// A view's last two axes.
template <class Void>
MatrixOf<Void> matrix_of(const BasicView<Void>& view) {
  return {{view.data(), view.dtype()}, step_along(view, -2), step_along(view, -1)};
}

/// Hands a product to the back end, unless it has no output.
void submit(numerics::MixedProduct& product, const Workspace& workspace, const Multiply& multiply);

template <>
std::string_view dtype_refusal(const Gemm& op, Floats floats);
template <>
std::string_view dtype_refusal(const DenseForward& op, Floats floats);
template <>
std::string_view dtype_refusal(const DenseBackward& op, Floats floats);

template <>
DType factor_dtype(const Gemm& op);
template <>
DType factor_dtype(const DenseForward& op);
template <>
DType factor_dtype(const DenseBackward& op);

/// How the gradient of an activation's input is kept for the products.
enum class GradZ : std::uint8_t { f32, as_factors };

void lower(const Gemm& op, Workspace workspace, const Multiply& multiply);
void lower(const DenseForward& op, Workspace workspace, const Multiply& multiply);
void lower(const DenseBackward& op, Workspace workspace, const Multiply& multiply,
           const GradZStep& activation_backward, GradZ kept);

/// Says how a GEMM would go about a product.
using DescribeProduct = std::function<std::string(const numerics::MixedProduct&, const Stream&)>;

/// A kernel for any of the three ops, on top of one GEMM.
template <class Op>
Kernel<Op> make_product_kernel(std::string name, DeviceKind device, const Multiply& multiply,
                               const GradZStep& activation_backward,
                               const DescribeProduct& describe,
                               Guarantee guarantee = Guarantee::portable, GradZ kept = GradZ::f32);

/// Calls `visit` for each product of the op, and runs nothing.
template <class Op>
void for_each_product(const Op& op, const Stream& stream,
                      const std::function<void(const numerics::MixedProduct&)>& visit, GradZ kept);

/// Makes a kernel refuse an op if `refusal(product, stream)` gives a reason for any of its
/// products.
template <class Op, class Refusal>
void refuse_products(Kernel<Op>& kernel, Refusal refusal, GradZ kept = GradZ::f32) {
  kernel.refusal = [refusal, kept, dtypes = kernel.refusal](const Op& op, const Stream& stream) {
    std::string_view reason = dtypes(op, stream);
    const auto visit = [&](const numerics::MixedProduct& product) {
      if (reason.empty()) reason = refusal(product, stream);
    };
    if (reason.empty()) for_each_product(op, stream, std::cref(visit), kept);
    return reason;
  };
}

}  // namespace dlops::core
