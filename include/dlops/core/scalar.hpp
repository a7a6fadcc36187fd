#pragma once

#include <cstdint>

#include "dlops/core/view.hpp"

namespace dlops::inline v1 {

namespace detail {
DLOPS_API void check_scalar_view(const ConstTensorView& view, bool integer);
}  // namespace detail

/// A number given now, or a one-element view that is read when the op runs. Only a view can
/// change between the replays of a CUDA graph. Use Scalar or Counter.
template <class T>
class BasicScalar {
 public:
  constexpr BasicScalar(T value = 0) noexcept : value_(value) {}

  template <class Void>
  BasicScalar(const BasicView<Void>& view)
      : data_(view.data()), device_(view.device()), dtype_(view.dtype()) {
    detail::check_scalar_view(view, std::integral<T>);
  }

  template <detail::TemporaryTensor Temporary>
  BasicScalar(Temporary&&) = delete;

  [[nodiscard]] constexpr bool is_view() const noexcept { return data_ != nullptr; }
  /// The number, unless `is_view()`.
  [[nodiscard]] constexpr T value() const noexcept { return value_; }
  /// The view's address, dtype and device, if `is_view()`.
  [[nodiscard]] constexpr const void* data() const noexcept { return data_; }
  [[nodiscard]] constexpr DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] constexpr Device device() const noexcept { return device_; }

 private:
  T value_ = 0;
  const void* data_ = nullptr;
  Device device_;
  DType dtype_ = dtype_of<T>;
};

/// A hyperparameter: a double, or a view of one f32 or f64. On a GPU, a view that holds a value out
/// of range is reported later, by Stream::check.
using Scalar = BasicScalar<double>;
/// A count or an offset: an integer, or a view of one i32 or i64.
using Counter = BasicScalar<std::int64_t>;

}  // namespace dlops::inline v1
