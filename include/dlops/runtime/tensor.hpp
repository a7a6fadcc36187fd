#pragma once

#include <cstdint>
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
  [[nodiscard]] TensorView transpose(int first_axis = -2, int second_axis = -1) const& {
    return TensorView::transpose(first_axis, second_axis);
  }
  [[nodiscard]] TensorView slice(int axis, std::int64_t begin, std::int64_t end) const& {
    return TensorView::slice(axis, begin, end);
  }
  [[nodiscard]] TensorView reshape(const Dims& shape) const& { return TensorView::reshape(shape); }

  // A view of a temporary would dangle.
  void view() const&& = delete;
  void transpose(int = -2, int = -1) const&& = delete;
  void slice(int, std::int64_t, std::int64_t) const&& = delete;
  void reshape(const Dims&) const&& = delete;

 private:
  void release() noexcept;

  void* memory_ = nullptr;
  std::optional<Stream> stream_;
  detail::Pool* pinned_pool_ = nullptr;  ///< in place of the stream
};

}  // namespace dlops::inline v1
