#pragma once

// Which dtypes the built-in kernels take.

#include <string_view>

#include "dlops/core/dtype.hpp"

namespace dlops::core {

/// What a kernel reads and writes.
enum class Floats : std::uint8_t { f32, f32_and_narrow };

/// Absent views count as f32.
template <class... Views>
std::string_view unless_among(Floats floats, const Views&... views) {
  if (((views.dtype() == DType::f32) && ...)) return {};
  if (floats == Floats::f32) return "it computes only in f32";
  return ((views.dtype() != DType::f64) && ...) ? "" : "it takes only f32, f16 and bf16";
}

/// For what accumulates over many steps, whose changes 16 bits would round away.
template <class... Views>
std::string_view unless_f32(std::string_view reason, const Views&... views) {
  return ((views.dtype() == DType::f32) && ...) ? "" : reason;
}

inline constexpr std::string_view f32_optimizer_state =
    "an optimizer's state and master weights must be f32";

/// The first that is not empty.
template <class... Later>
std::string_view first_reason(std::string_view reason, Later... later) {
  static_cast<void>(((reason = reason.empty() ? later : reason), ...));
  return reason;
}

/// Why no built-in kernel takes an op. Each op's lowering defines its own.
template <class Op>
std::string_view dtype_refusal(const Op& op, Floats floats = Floats::f32);

/// The f16 or bf16 that all the factors of an op's products share, and otherwise f32. Only then can
/// tensor cores multiply them.
template <class Op>
DType factor_dtype(const Op& /*op*/) {
  return DType::f32;
}

/// `shared`, unless one of the views that are present has another dtype.
template <class... Views>
DType shared_dtype(DType shared, const Views&... views) {
  const bool is_shared =
      is_narrow(shared) && ((!views.present() || views.dtype() == shared) && ...);
  return is_shared ? shared : DType::f32;
}

}  // namespace dlops::core
