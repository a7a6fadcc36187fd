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
    return kernel.device != stream.device().kind || (kernel.math == Math::hopper && !has_hopper);
  });
  // A checksum is of bits, and its cases have every dtype already.
  const bool narrows = takes_narrow(stream.device(), Op::name) && !std::same_as<Op, Checksum>;
  const bool has_products = std::ranges::count(kernels, Math::hopper, &KernelInfo::math) > 0;
  const std::vector<std::string> failures = conformance_failures(
      stream, kernels, narrows ? cases.with_narrow_twins(has_products) : cases);
  for (const std::string& failure : failures) UNSCOPED_INFO(failure);
  CHECK(failures.empty());
}

}  // namespace dlops::test
