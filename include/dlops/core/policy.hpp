#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "dlops/core/version.hpp"

namespace dlops::inline v1 {

/// Which kernels a call may use. The call's policy wins over the scope's, the scope's over the
/// process's, and the process's over the environment variable DLOPS_POLICY.
enum class Policy : std::uint8_t {
  Safe,  ///< Only kernels that give the bits of docs/numerics.md. The default.
  Fast,  ///< The fastest measured of those that are right at the dtype's precision.
};

/// Sets the process's policy.
DLOPS_API void set_policy(Policy policy) noexcept;

/// The policy that a call on this thread gets if it names none.
DLOPS_API Policy current_policy();

/// Reads "safe" or "fast", in any letter case.
DLOPS_API Policy parse_policy(std::string_view name);
DLOPS_API std::string_view to_string(Policy policy) noexcept;

/// Sets this thread's policy until the end of the scope.
class DLOPS_API ScopedPolicy {
 public:
  [[nodiscard]] explicit ScopedPolicy(Policy policy) noexcept;
  ~ScopedPolicy();
  ScopedPolicy(const ScopedPolicy&) = delete;
  ScopedPolicy& operator=(const ScopedPolicy&) = delete;

 private:
  std::optional<Policy> outer_;
};

}  // namespace dlops::inline v1
