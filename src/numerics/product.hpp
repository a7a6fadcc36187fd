#pragma once

#include <concepts>
#include <utility>

#include "numerics/activation.hpp"
#include "numerics/floats.hpp"
#include "numerics/scalar.hpp"

namespace dlops::numerics {

/// A strided batch of matrices. There are two batch axes, so that heads and samples need no copy.
template <class T>
struct Matrix {
  Pointer<T> data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::int64_t outer_batch_stride = 0;
  std::int64_t inner_batch_stride = 0;

  DLOPS_SHARED decltype(auto) operator()(std::int64_t row, std::int64_t column) const {
    return data[(row * row_stride) + (column * column_stride)];
  }

  [[nodiscard]] DLOPS_SHARED Pointer<T> at(std::int64_t row, std::int64_t column) const {
    return data + ((row * row_stride) + (column * column_stride));
  }

  /// What lies below and to the right of an element.
  [[nodiscard]] DLOPS_SHARED Matrix from(std::int64_t row, std::int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }

  [[nodiscard]] DLOPS_SHARED Matrix transposed() const {
    return {data, column_stride, row_stride, outer_batch_stride, inner_batch_stride};
  }

  [[nodiscard]] DLOPS_SHARED Matrix item(std::int64_t outer, std::int64_t inner) const {
    return {data + (outer * outer_batch_stride) + (inner * inner_batch_stride), row_stride,
            column_stride};
  }

  template <class Other>
    requires std::convertible_to<Pointer<T>, Pointer<Other>>
  DLOPS_SHARED operator Matrix<Other>() const {
    return {data, row_stride, column_stride, outer_batch_stride, inner_batch_stride};
  }

  /// A matrix of AnyFloat as what it holds.
  template <class Held = float>
  [[nodiscard]] auto as() const {
    return Matrix<std::conditional_t<std::is_const_v<T>, const Held, Held>>{
        data.template as<Held>(), row_stride, column_stride, outer_batch_stride,
        inner_batch_stride};
  }
};

/// What becomes of a finished dot product. Only `c` has batch axes.
template <class Real>
struct BasicEpilogue {
  Matrix<Real> c{};
  Matrix<const Real> bias{};     ///< optional; one of its strides is 0
  Matrix<Real> preactivation{};  ///< optional
  float alpha = 1;
  float beta = 0;
  Activation activation = Activation::none;

  /// `old` is used only if beta is not 0.
  [[nodiscard]] DLOPS_SHARED float scaled(float sum, float old) const {
    const float product = alpha * (sum + 0.0F);
    return beta == 0.0F ? product : fma(beta, old, product);
  }

  /// `old` is the element's place in c.
  [[nodiscard]] DLOPS_SHARED float preactivate(float sum, const float* old, std::int64_t row,
                                               std::int64_t column) const {
    const float z = scaled(sum, beta == 0.0F ? 0.0F : *old);
    return bias.data == nullptr ? z : z + bias(row, column);
  }

  /// What belongs in c. It stores the preactivation.
  [[nodiscard]] DLOPS_SHARED float result(float sum, const float* old, std::int64_t row,
                                          std::int64_t column) const {
    const float z = preactivate(sum, old, row, column);
    if (preactivation.data != nullptr) preactivation(row, column) = z;
    return activation == Activation::none ? z : activate(activation, z);
  }
};

/// c[i, j] = epilogue(Σ a[i, k] * b[j, k]): the one matrix product that every op is lowered to.
/// Both operands have k as their column, so that they can trade places.
template <class Real>
struct BasicProduct {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t outer_batch = 1;
  std::int64_t inner_batch = 1;
  Matrix<const Real> a{};
  Matrix<const Real> b{};
  BasicEpilogue<Real> out{};
  /// The op's `factor_dtype`. An operand that was staged has become f32.
  DType factors = DType::f32;

  [[nodiscard]] DLOPS_SHARED std::int64_t batch() const { return outer_batch * inner_batch; }

  /// The same product with c transposed. It has the same bits, as multiplication commutes.
  [[nodiscard]] BasicProduct transposed() const {
    BasicProduct result = *this;
    std::swap(result.m, result.n);
    std::swap(result.a, result.b);
    result.out.c = out.c.transposed();
    result.out.bias = out.bias.transposed();
    result.out.preactivation = out.preactivation.transposed();
    return result;
  }

  /// For a kernel that has refused all but f32.
  template <std::same_as<float> Float>
  operator BasicProduct<Float>() const {
    return {
        m,
        n,
        k,
        outer_batch,
        inner_batch,
        a.as(),
        b.as(),
        {out.c.as(), out.bias.as(), out.preactivation.as(), out.alpha, out.beta, out.activation}};
  }
};

using Epilogue = BasicEpilogue<float>;
using Product = BasicProduct<float>;
using MixedEpilogue = BasicEpilogue<AnyFloat>;
using MixedProduct = BasicProduct<AnyFloat>;

/// The first step of DenseBackward: dz from dy, and its sum over the rows.
template <class Real>
struct BasicActivationGradient {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Matrix<const Real> grad_y{};     ///< its rows are packed, as are those of `saved`
  Matrix<const Real> saved{};      ///< y or the preactivation; null without an activation
  Pointer<Real> grad_z = nullptr;  ///< packed; null if not wanted
  GradientSink grad_bias{};
  Activation activation = Activation::none;

  /// For a kernel that has refused all but f32.
  template <std::same_as<float> Float>
  operator BasicActivationGradient<Float>() const {
    return {rows, columns, grad_y.as(), saved.as(), grad_z.as(), grad_bias, activation};
  }
};

using ActivationGradient = BasicActivationGradient<float>;
using MixedActivationGradient = BasicActivationGradient<AnyFloat>;

}  // namespace dlops::numerics
