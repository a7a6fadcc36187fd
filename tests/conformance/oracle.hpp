#pragma once

#include <optional>
#include <string>

#include "conformance/case.hpp"
#include "reference/reference.hpp"

namespace dlops::test {

/// A case's right answers, computed once for all kernels and layouts.
class Oracle {
 public:
  /// Throws Mismatch if the contract itself misses the float64 reference.
  explicit Oracle(const Case& problem);

  /// Throws Mismatch if the kernel's guarantee does not allow `results`.
  void judge(const Results& results, const KernelInfo& kernel) const;

 private:
  void check_accuracy(const Results& results, const std::string& whose, double slack) const;

  const Case& problem_;
  std::optional<double> ieee_slack_, tensor_cores_slack_;
  Results safe_;
  reference::Estimates estimates_;
};

}  // namespace dlops::test
