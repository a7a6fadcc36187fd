#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "dlops/core/version.hpp"

namespace dlops::inline v1 {

inline constexpr int max_rank = 8;

/// A shape or a list of strides: up to `max_rank` numbers, stored in place.
class DLOPS_API Dims {
 public:
  constexpr Dims() = default;

  template <std::integral... Ints>
    requires(sizeof...(Ints) >= 1 && sizeof...(Ints) <= max_rank)
  constexpr Dims(Ints... values)
      : values_{static_cast<std::int64_t>(values)...}, size_(sizeof...(Ints)) {}

  /// Throws InvalidArgument past `max_rank`, as `push_back` does.
  explicit Dims(std::span<const std::int64_t> values);
  void push_back(std::int64_t value);

  [[nodiscard]] constexpr int size() const noexcept { return size_; }
  /// Unchecked, and not from the end, unlike Layout::size.
  constexpr std::int64_t& operator[](int axis) noexcept { return values_[axis]; }
  constexpr std::int64_t operator[](int axis) const noexcept { return values_[axis]; }
  [[nodiscard]] constexpr const std::int64_t* begin() const noexcept { return values_.data(); }
  [[nodiscard]] constexpr const std::int64_t* end() const noexcept { return begin() + size_; }

  friend constexpr bool operator==(const Dims& left, const Dims& right) noexcept {
    if (left.size_ != right.size_) return false;
    for (int axis = 0; axis < left.size_; ++axis) {
      if (left[axis] != right[axis]) return false;
    }
    return true;
  }

 private:
  std::array<std::int64_t, max_rank> values_{};
  int size_ = 0;
};

/// Such as "[2, 3]".
DLOPS_API std::string to_string(const Dims& dims);

/// Neither a tensor's number of elements nor its reach in memory may pass this many elements.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 48;

/// Where a tensor's elements lie. Strides count elements, and may be zero or negative.
/// An axis may be given from the end: -1 is the last.
class DLOPS_API Layout {
 public:
  /// Rank 0: one element.
  Layout() = default;
  /// Packed in row-major order.
  explicit Layout(const Dims& shape);
  explicit Layout(const Dims& shape, const Dims& strides);

  [[nodiscard]] const Dims& shape() const noexcept { return shape_; }
  [[nodiscard]] const Dims& strides() const noexcept { return strides_; }
  [[nodiscard]] int rank() const noexcept { return shape_.size(); }
  [[nodiscard]] std::int64_t size(int axis) const { return shape_[resolve(axis)]; }
  [[nodiscard]] std::int64_t stride(int axis) const { return strides_[resolve(axis)]; }
  [[nodiscard]] std::int64_t numel() const noexcept { return numel_; }
  /// Whether the elements are packed in row-major order.
  [[nodiscard]] bool contiguous() const noexcept { return contiguous_; }
  /// The lowest and highest offsets of an element from the first one.
  [[nodiscard]] std::int64_t lowest_offset() const noexcept { return lowest_offset_; }
  [[nodiscard]] std::int64_t highest_offset() const noexcept { return highest_offset_; }

 protected:
  [[nodiscard]] Layout transposed(int first_axis, int second_axis) const;
  [[nodiscard]] Layout sliced(int axis, std::int64_t begin, std::int64_t end) const;
  [[nodiscard]] Layout reshaped(const Dims& shape) const;

 private:
  [[nodiscard]] int resolve(int axis) const {
    if (axis < -rank() || axis >= rank()) throw_bad_axis(axis);
    return axis < 0 ? axis + rank() : axis;
  }
  [[noreturn]] void throw_bad_axis(int axis) const;

  Dims shape_;
  Dims strides_;
  std::int64_t numel_ = 1;
  std::int64_t lowest_offset_ = 0;
  std::int64_t highest_offset_ = 0;
  bool contiguous_ = true;
};

}  // namespace dlops::inline v1
