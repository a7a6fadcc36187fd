#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "dlops/core/version.hpp"

namespace dlops::inline v1 {

/// The built-in kernels take real numbers in f32, f16 and bf16, and sum in f32. Tensors of every
/// type can be allocated, filled, copied and hashed.
enum class DType : std::uint8_t { f32, f16, bf16, f64, i32, i64 };

/// In bytes.
constexpr std::size_t size_of(DType dtype) noexcept {
  if (dtype == DType::f16 || dtype == DType::bf16) return 2;
  return dtype == DType::f32 || dtype == DType::i32 ? 4 : 8;
}

/// Whether it is f16 or bf16.
constexpr bool is_narrow(DType dtype) noexcept { return size_of(dtype) == 2; }

constexpr bool is_integer(DType dtype) noexcept {
  return dtype == DType::i32 || dtype == DType::i64;
}

DLOPS_API std::string_view to_string(DType dtype) noexcept;

/// A C++ type that has a DType. f16 and bf16 have none: their views are made from a `void*`.
template <class T>
concept Element = std::same_as<T, float> || std::same_as<T, double> ||
                  (std::signed_integral<T> && (sizeof(T) == 4 || sizeof(T) == 8));

template <Element T>
inline constexpr DType dtype_of = std::integral<T> ? (sizeof(T) == 4 ? DType::i32 : DType::i64)
                                                   : (sizeof(T) == 4 ? DType::f32 : DType::f64);

}  // namespace dlops::inline v1
