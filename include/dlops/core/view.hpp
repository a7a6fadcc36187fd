#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "dlops/core/device.hpp"
#include "dlops/core/dtype.hpp"
#include "dlops/core/layout.hpp"

namespace dlops::inline v1 {

class Tensor;

namespace detail {
DLOPS_API void check_pointer(const void* data, DType dtype, const Layout& layout);
[[noreturn]] DLOPS_API void throw_wrong_dtype(DType held, DType wanted);

/// What a forwarding reference deduces for a temporary Tensor, a view of which would dangle.
template <class T>
concept TemporaryTensor = std::same_as<std::remove_const_t<T>, Tensor>;

struct Accumulation;
}  // namespace detail

/// Borrowed memory with a dtype, a layout and a device: use TensorView or ConstTensorView.
/// A default-constructed view is absent, which is how an op's optional argument is left out.
/// `device` says where the memory lies, and left out is the CPU.
template <class Void>
class BasicView : public Layout {
  template <class T>
  using Pointee = std::conditional_t<std::is_const_v<Void>, const T, T>;

 public:
  BasicView() = default;

  BasicView(Void* data, DType dtype, const Layout& layout, Device device = {})
      : Layout(layout), data_(data), device_(device), dtype_(dtype), present_(true) {
    detail::check_pointer(data, dtype, layout);
  }

  template <class T>
    requires Element<std::remove_const_t<T>> && std::convertible_to<T*, Void*>
  BasicView(T* data, const Dims& shape, Device device = {})
      : BasicView(data, dtype_of<std::remove_const_t<T>>, Layout(shape), device) {}

  template <class T>
    requires Element<std::remove_const_t<T>> && std::convertible_to<T*, Void*>
  BasicView(T* data, const Dims& shape, const Dims& strides, Device device)
      : BasicView(data, dtype_of<std::remove_const_t<T>>, Layout(shape, strides), device) {}

  /// A writable view converts to a read-only one.
  template <class Other>
    requires(std::is_const_v<Void> && !std::is_const_v<Other>)
  BasicView(const BasicView<Other>& view) noexcept
      : Layout(view),
        data_(view.data()),
        device_(view.device()),
        dtype_(view.dtype()),
        present_(view.present()) {}

  template <detail::TemporaryTensor Temporary>
  BasicView(Temporary&&) = delete;
  template <detail::TemporaryTensor Temporary>
  BasicView& operator=(Temporary&&) = delete;

  /// Only a Gradient takes `accumulate(view)`. Any other output would be overwritten.
  template <std::same_as<detail::Accumulation> Added>
    requires(!std::is_const_v<Void>)
  BasicView(const Added&) = delete;
  template <std::same_as<detail::Accumulation> Added>
    requires(!std::is_const_v<Void>)
  BasicView& operator=(const Added&) = delete;

  [[nodiscard]] bool present() const noexcept { return present_; }
  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] Device device() const noexcept { return device_; }
  [[nodiscard]] Void* data() const noexcept { return data_; }

  /// The typed address of the first element; null if absent. Throws if T is not the dtype.
  template <Element T>
  [[nodiscard]] Pointee<T>* data() const {
    if (present_ && dtype_ != dtype_of<T>) detail::throw_wrong_dtype(dtype_, dtype_of<T>);
    return static_cast<Pointee<T>*>(data_);
  }

  /// Swaps two axes.
  [[nodiscard]] BasicView transpose(int first_axis = -2, int second_axis = -1) const {
    return {data_, dtype_, transposed(first_axis, second_axis), device_};
  }

  /// The indices [begin, end) of one axis.
  [[nodiscard]] BasicView slice(int axis, std::int64_t begin, std::int64_t end) const {
    const Layout layout = sliced(axis, begin, end);
    const std::int64_t offset = layout.numel() == 0 ? 0 : begin * stride(axis);
    const auto element_bytes = static_cast<std::int64_t>(size_of(dtype_));
    return {static_cast<Pointee<std::byte>*>(data_) + (offset * element_bytes), dtype_, layout,
            device_};
  }

  /// The same elements in another shape. The view must be contiguous.
  [[nodiscard]] BasicView reshape(const Dims& shape) const {
    return {data_, dtype_, reshaped(shape), device_};
  }

 private:
  Void* data_ = nullptr;
  Device device_;
  DType dtype_ = DType::f32;
  bool present_ = false;
};

using TensorView = BasicView<void>;
using ConstTensorView = BasicView<const void>;

/// An output that an op can add to. A plain view is overwritten; `accumulate(view)` is added to.
struct Gradient : TensorView {
  Gradient() = default;
  Gradient(const TensorView& view, bool accumulates = false) noexcept
      : TensorView(view), accumulate(accumulates) {}
  template <detail::TemporaryTensor Temporary>
  Gradient(Temporary&&, bool = false) = delete;

  // As a view's, but the result accumulates if this does.
  [[nodiscard]] Gradient transpose(int first_axis = -2, int second_axis = -1) const {
    return {TensorView::transpose(first_axis, second_axis), accumulate};
  }
  [[nodiscard]] Gradient slice(int axis, std::int64_t begin, std::int64_t end) const {
    return {TensorView::slice(axis, begin, end), accumulate};
  }
  [[nodiscard]] Gradient reshape(const Dims& shape) const {
    return {TensorView::reshape(shape), accumulate};
  }

  bool accumulate = false;
};

namespace detail {
struct Accumulation : Gradient {
  explicit Accumulation(const TensorView& view) noexcept : Gradient(view, true) {}
};
}  // namespace detail

/// A Gradient that is added to.
inline detail::Accumulation accumulate(const TensorView& view) noexcept {
  return detail::Accumulation(view);
}
template <detail::TemporaryTensor Temporary>
Gradient accumulate(Temporary&&) = delete;

}  // namespace dlops::inline v1
