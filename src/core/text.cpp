#include <fmt/format.h>
#include <cstdlib>

#include "core/text.hpp"
#include "dlops/core/device.hpp"
#include "dlops/core/dtype.hpp"
#include "dlops/core/error.hpp"
#include "dlops/core/kernel.hpp"

namespace dlops {

std::string core::in_quotes(std::string_view text) { return fmt::format("{:?}", text); }

std::string_view core::environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

inline namespace v1 {

std::string_view version() noexcept { return DLOPS_VERSION; }

int numerics_version() noexcept { return 1; }

std::string_view to_string(DType dtype) noexcept {
  switch (dtype) {
    case DType::f32:
      return "f32";
    case DType::f16:
      return "f16";
    case DType::bf16:
      return "bf16";
    case DType::f64:
      return "f64";
    case DType::i32:
      return "i32";
    case DType::i64:
      return "i64";
  }
  return "unknown";
}

std::string_view to_string(Guarantee guarantee) noexcept {
  switch (guarantee) {
    case Guarantee::approximate:
      return "approximate";
    case Guarantee::accurate:
      return "accurate";
    case Guarantee::repeatable:
      return "repeatable";
    case Guarantee::portable:
      return "portable";
  }
  return "unknown";
}

std::string to_string(Device device) {
  const char* kind = device.kind == DeviceKind::cpu ? "cpu" : "cuda";
  return device == Device::cpu() ? kind : fmt::format("{}:{}", kind, device.index);
}

IndexError::IndexError(std::string_view op, std::string_view argument, std::int64_t position,
                       std::int64_t value, std::int64_t limit, std::string_view unit)
    : Error(fmt::format("{}: {} holds {} at position {}, but there are {} {}", op, argument, value,
                        position, limit, unit)),
      position_(position),
      value_(value),
      limit_(limit) {}

}  // namespace v1

}  // namespace dlops
