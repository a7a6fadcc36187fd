#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "dlops/dlops.hpp"
#include "support/settings.hpp"

namespace dlops::test {

/// Keeps a kernel in the registry until the end of the scope.
template <Operation Op>
[[nodiscard]] auto scoped_kernel(Kernel<Op> kernel) {
  const std::string name = kernel.name;
  add_kernel(std::move(kernel));
  return AtScopeExit{[name] { remove_kernel<Op>(name); }};
}

/// The name of the kernel that an op tries first on a device.
template <Operation Op>
std::string first_kernel(Device device) {
  const std::vector<KernelInfo> kernels = list_kernels<Op>();
  return std::ranges::find(kernels, device.kind, &KernelInfo::device)->name;
}

inline std::string reason_against(const Explanation& explanation, std::string_view kernel) {
  for (const auto& [name, reason] : explanation.passed_over) {
    if (name == kernel) return reason;
  }
  return "not listed";
}

/// A Copy kernel that writes `value` instead, which shows that it ran.
inline Kernel<Copy> marking_kernel(const std::string& name, const Stream& like, Guarantee guarantee,
                                   double value) {
  return {.name = name,
          .device = like.device().kind,
          .guarantee = guarantee,
          .launch = [value](const Copy& op, const Stream& stream, std::span<std::byte>) {
            run(stream, Fill{.out = op.destination, .value = value});
          }};
}

}  // namespace dlops::test
