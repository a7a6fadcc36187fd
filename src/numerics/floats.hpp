#pragma once

// f16 and bf16, and the addresses of floats whose dtype is known only at run time.

#include <concepts>
#include <cstddef>
#include <type_traits>

#include "dlops/core/dtype.hpp"
#include "numerics/bits.hpp"

namespace dlops::numerics {

struct Bf16 {
  std::uint16_t bits;

  /// To the nearest, and ties to even.
  static DLOPS_SHARED Bf16 from(float value) {
    const auto wide = static_cast<std::uint32_t>(to_bits(value));
    const std::uint32_t nearest = wide + 0x7fff + ((wide >> 16) & 1);
    return {static_cast<std::uint16_t>((__builtin_isnan(value) ? wide | 0x400000 : nearest) >> 16)};
  }

  DLOPS_SHARED operator float() const {
    return from_bits(static_cast<std::int32_t>(std::uint32_t{bits} << 16));
  }
};

struct F16 {
  static constexpr std::int32_t bias_gap = (127 - 15) << 23;
  std::uint16_t bits;

  /// To the nearest, and ties to even.
  static DLOPS_SHARED F16 from(float value) {
    const float size = abs(value);
    const std::int32_t wide = to_bits(size);
    // The last place of a half is that of a subnormal, so the addition does the rounding.
    const std::int32_t subnormal = to_bits(size + 0.5F) - to_bits(0.5F);
    const std::int32_t normal = (wide - bias_gap + 0xfff + ((wide >> 13) & 1)) >> 13;
    const std::int32_t nonfinite = __builtin_isnan(value) ? 0x7e00 : 0x7c00;
    const std::int32_t finite = size < 0x1p-14F ? subnormal : normal;
    return {static_cast<std::uint16_t>((size < 65520.0F ? finite : nonfinite) |
                                       ((to_bits(value) >> 16) & 0x8000))};
  }

  DLOPS_SHARED operator float() const {
    const std::int32_t size = bits & 0x7fff;
    const std::int32_t large = (size << 13) + (size < 0x7c00 ? bias_gap : 2 * bias_gap);
    const std::int32_t wide = size < 0x400 ? to_bits(static_cast<float>(size) * 0x1p-24F) : large;
    return from_bits(wide | static_cast<std::int32_t>(std::uint32_t{bits} >> 15 << 31));
  }
};

/// The nearest value that an f32, f16 or bf16 holds.
DLOPS_SHARED float rounded(DType dtype, float value) {
  if (dtype == DType::f32) return value;
  return dtype == DType::f16 ? static_cast<float>(F16::from(value)) : Bf16::from(value);
}

/// Calls `action` with a value of the type of an f32, f16 or bf16.
template <class Action>
DLOPS_SHARED void with_float_type(DType dtype, const Action& action) {
  if (dtype == DType::f32) {
    action(float{});
  } else if (dtype == DType::f16) {
    action(F16{});
  } else {
    action(Bf16{});
  }
}

/// Stands for an element that may be f32, f16 or bf16.
struct AnyFloat;

/// Behaves as a pointer to `Element`, which is AnyFloat or const AnyFloat.
template <class Element>
struct FloatAddress {
  template <class T>
  using Like = std::conditional_t<std::is_const_v<Element>, const T, T>;

  Like<void>* raw = nullptr;
  DType dtype = DType::f32;

  FloatAddress() = default;
  DLOPS_SHARED FloatAddress(Like<float>* address) : raw(address) {}
  DLOPS_SHARED FloatAddress(Like<void>* address, DType type) : raw(address), dtype(type) {}
  template <std::same_as<AnyFloat> Writable>
  DLOPS_SHARED FloatAddress(const FloatAddress<Writable>& other)
      : raw(other.raw), dtype(other.dtype) {}

  [[nodiscard]] DLOPS_SHARED bool is_f32() const { return dtype == DType::f32; }
  [[nodiscard]] DLOPS_SHARED std::int64_t element_bytes() const { return is_f32() ? 4 : 2; }
  template <class T = float>
  [[nodiscard]] DLOPS_SHARED Like<T>* as() const {
    return static_cast<Like<T>*>(raw);
  }

  DLOPS_SHARED bool operator==(std::nullptr_t) const { return raw == nullptr; }
  DLOPS_SHARED FloatAddress operator+(std::int64_t count) const {
    return {as<std::byte>() + (count * element_bytes()), dtype};
  }

  DLOPS_SHARED float operator[](std::int64_t index) const {
    if (is_f32()) return as()[index];
    const auto bits = load_bits<std::uint16_t>(raw, index);
    return dtype == DType::f16 ? static_cast<float>(F16{bits}) : Bf16{bits};
  }
};

DLOPS_SHARED void store(float* to, float value) { *to = value; }

DLOPS_SHARED void store(FloatAddress<AnyFloat> to, float value) {
  if (to.is_f32()) return store(to.as(), value);
  const std::uint16_t bits =
      to.dtype == DType::f16 ? F16::from(value).bits : Bf16::from(value).bits;
  __builtin_memcpy(to.raw, &bits, sizeof bits);
}

template <class T>
inline constexpr bool is_any_float = std::same_as<const T, const AnyFloat>;

template <class T>
using Pointer = std::conditional_t<is_any_float<T>, FloatAddress<T>, T*>;

/// Where a view starts. Unless T is AnyFloat, it must be the view's dtype.
template <class T, class View>
Pointer<T> start_of(const View& view) {
  if constexpr (is_any_float<T>) {
    return {view.data(), view.dtype()};
  } else {
    return view.template data<std::remove_const_t<T>>();
  }
}

}  // namespace dlops::numerics
