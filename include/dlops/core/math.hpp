#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "dlops/core/version.hpp"

namespace dlops::inline v1 {

/// The arithmetic of the products in Gemm, Dense and the LSTM. Safe's bits are fixed for each. The
/// call's choice wins over the scope's, the scope's over the process's, and the process's over the
/// environment variable DLOPS_MATH.
enum class Math : std::uint8_t {
  native,  ///< The device's own, which for f32 and on the CPU is `ieee`. The default.
  ieee,    ///< Every operand is widened to f32. It is the same on every device.
  hopper,  ///< That of Hopper's tensor cores where the operands are f16 or bf16, and else `ieee`.
  tf32,    ///< As `native`, but a kernel may cut f32 operands to 10 fraction bits.
};

/// Sets the process's arithmetic.
DLOPS_API void set_math(Math math) noexcept;

/// The arithmetic that a call on this thread gets if it names none.
DLOPS_API Math current_math();

/// Reads an enumerator's name, in any letter case.
DLOPS_API Math parse_math(std::string_view name);
DLOPS_API std::string_view to_string(Math math) noexcept;

/// Sets this thread's arithmetic until the end of the scope.
class DLOPS_API ScopedMath {
 public:
  [[nodiscard]] explicit ScopedMath(Math math) noexcept;
  ~ScopedMath();
  ScopedMath(const ScopedMath&) = delete;
  ScopedMath& operator=(const ScopedMath&) = delete;

 private:
  std::optional<Math> outer_;
};

}  // namespace dlops::inline v1
