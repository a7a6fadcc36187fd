#pragma once

// Copies between the host and a stream's device, in the stream's order. Shapes and dtypes must
// match, and strides may differ. The host's memory may be of any kind. None can be captured.

#include <cstddef>
#include <memory>
#include <vector>

#include "dlops/core/view.hpp"
#include "dlops/runtime/future.hpp"
#include "dlops/runtime/stream.hpp"

namespace dlops::inline v1 {

namespace detail {
/// `owner` keeps `host` alive, so the result need not finish when it is destroyed.
DLOPS_API Future<> download_owned(const Stream& stream, const ConstTensorView& device,
                                  const TensorView& host, std::shared_ptr<void> owner);
}  // namespace detail

/// `host` may be reused on return. It goes by way of pinned buffers, so the call does not wait for
/// the stream's earlier work, unless 256 MiB of its uploads are still queued, the pool is full, or
/// `host` is managed memory.
DLOPS_API void upload(const Stream& stream, const ConstTensorView& host, const TensorView& device);

/// The same, but contiguous memory that is pinned or managed is read where it lies, and must stay
/// as it is until the result is ready. Destroying the result waits for that, except for a
/// `Tensor::pinned`: that may be destroyed at once, but not overwritten.
[[nodiscard]] DLOPS_API Future<> upload_async(const Stream& stream, const ConstTensorView& host,
                                              const TensorView& device);

/// Waits for the copy, and then does the stream's `check`.
DLOPS_API void download(const Stream& stream, const ConstTensorView& device,
                        const TensorView& host);

/// `host` holds the values after the result's `get` or destruction, or the stream's `synchronize`.
/// It must live until then. The call waits only if the pinned pool is full.
[[nodiscard]] DLOPS_API Future<> download_async(const Stream& stream, const ConstTensorView& device,
                                                const TensorView& host);

/// Downloads a view's elements in row-major order. T must be its dtype.
template <Element T>
std::vector<T> to_vector(const Stream& stream, const ConstTensorView& view) {
  std::vector<T> values(static_cast<std::size_t>(view.numel()));
  download(stream, view, TensorView{values.data(), view.shape()});
  return values;
}

/// The same without waiting.
template <Element T>
[[nodiscard]] Future<std::vector<T>> to_vector_async(const Stream& stream,
                                                     const ConstTensorView& view) {
  const auto values = std::make_shared<std::vector<T>>(static_cast<std::size_t>(view.numel()));
  return {detail::download_owned(stream, view, {values->data(), view.shape()}, values), values};
}

/// Downloads a view of one element, such as a loss.
template <Element T>
[[nodiscard]] Future<T> item_async(const Stream& stream, const ConstTensorView& view) {
  const auto value = std::make_shared<T>();
  const Dims shape = view.numel() == 1 ? view.shape() : Dims{};
  return {detail::download_owned(stream, view, {value.get(), shape}, value), value};
}

}  // namespace dlops::inline v1
