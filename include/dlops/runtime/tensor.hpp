#pragma once

#include <optional>

#include "dlops/core/view.hpp"
#include "dlops/runtime/stream.hpp"

namespace dlops::inline v1 {

namespace detail {
class Pool;
}  // namespace detail

/// A contiguous tensor that owns its memory, and is a view of it wherever an op wants one.
/// The memory starts uninitialised. It may be destroyed while work is enqueued: its memory is not
/// reused until each stream on which dlops has used it is done with it.
class DLOPS_API Tensor : public TensorView {
 public:
  /// Absent, like a default-constructed view and like a tensor that has been moved from.
  Tensor() = default;
  Tensor(const Dims& shape, DType dtype, const Stream& stream);

  /// A tensor with every element 0.
  static Tensor zeros(const Dims& shape, DType dtype, const Stream& stream);

  /// A tensor on the CPU that `device` can copy to and from directly.
  static Tensor pinned(const Dims& shape, DType dtype, Device device);

  Tensor(Tensor&& other) noexcept;
  Tensor& operator=(Tensor&& other) noexcept;
  Tensor(const Tensor&) = delete;
  Tensor& operator=(const Tensor&) = delete;
  ~Tensor();

  [[nodiscard]] TensorView view() const& noexcept { return static_cast<const TensorView&>(*this); }
  TensorView view() const&& = delete;

 private:
  void release() noexcept;

  void* memory_ = nullptr;
  std::optional<Stream> stream_;
  detail::Pool* pinned_pool_ = nullptr;  ///< in place of the stream
};

}  // namespace dlops::inline v1
