#pragma once

#include <algorithm>

#include "conformance/suite.hpp"
#include "support/catch.hpp"

namespace dlops::test {

/// Checks every kernel in an op's list.
template <Operation Op>
void check_conformance(const Stream& stream, const Cases& cases,
                       std::vector<KernelInfo> kernels = list_kernels<Op>()) {
  const bool has_hopper = offers_hopper_math(stream.device());
  std::erase_if(kernels, [&](const KernelInfo& kernel) {
    const bool needs_hopper = kernel.math != Math::ieee;  // no other card's limits are known here
    return kernel.device != stream.device().kind || (needs_hopper && !has_hopper);
  });
  // A checksum is of bits, and its cases have every dtype already.
  const bool narrows = !std::same_as<Op, Checksum>;
  const bool has_products = std::ranges::any_of(
      kernels, [](const KernelInfo& kernel) { return kernel.math != Math::ieee; });
  const std::vector<std::string> failures = conformance_failures(
      stream, kernels, narrows ? cases.with_narrow_twins(has_products) : cases);
  for (const std::string& failure : failures) UNSCOPED_INFO(failure);
  CHECK(failures.empty());
}

}  // namespace dlops::test
