#pragma once

// DLPack's tensors as dlops's views, and back, without a copy. A Framework then runs ops on them.
// Each framework keeps dlpack.h in a place of its own, so this header includes none, and takes the
// types as template arguments. Any version from 0.5 on serves.

#include <cstddef>
#include <cstdint>
#include <span>

#include "dlops/core/view.hpp"
#include "dlops/runtime/framework.hpp"

namespace dlops::inline v1 {

/// DLTensor.
template <class T>
concept DlpackTensor = requires(const T& tensor) {
  tensor.device.device_type;
  tensor.dtype.lanes;
  tensor.byte_offset;
};

namespace detail {
DLOPS_API Device device_from_dlpack(int type, int index);
DLOPS_API DType dtype_from_dlpack(int code, int bits, int lanes);
DLOPS_API int dlpack_type_of(Device device) noexcept;
DLOPS_API std::uint8_t dlpack_code_of(DType dtype) noexcept;
}  // namespace detail

/// Borrows the tensor's memory; the description itself may go. Throws Unsupported for a device or
/// a dtype that dlops lacks. Pinned memory counts as the CPU's, and managed memory as its GPU's.
template <DlpackTensor Described>
TensorView from_dlpack(const Described& tensor) {
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  const Dims shape(std::span<const std::int64_t>(tensor.shape, rank));
  return {
      tensor.data == nullptr ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
      detail::dtype_from_dlpack(tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes),
      tensor.strides == nullptr
          ? Layout(shape)
          : Layout(shape, Dims(std::span<const std::int64_t>(tensor.strides, rank))),
      detail::device_from_dlpack(tensor.device.device_type, tensor.device.device_id)};
}

/// As in `to_dlpack<DLTensor>(view)`. The result's shape and strides lie in `view` itself.
template <DlpackTensor Described>
Described to_dlpack(const TensorView& view) {
  Described tensor{};
  tensor.data = view.data();
  tensor.device.device_type =
      static_cast<decltype(tensor.device.device_type)>(detail::dlpack_type_of(view.device()));
  tensor.device.device_id = view.device().index;
  tensor.ndim = view.rank();
  tensor.dtype = {detail::dlpack_code_of(view.dtype()),
                  static_cast<std::uint8_t>(8 * size_of(view.dtype())), 1};
  tensor.shape = const_cast<std::int64_t*>(view.shape().begin());
  tensor.strides = const_cast<std::int64_t*>(view.strides().begin());
  return tensor;
}

template <DlpackTensor Described>
Described to_dlpack(const TensorView&&) = delete;

}  // namespace dlops::inline v1
