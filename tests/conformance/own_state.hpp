#pragma once

#include <vector>

#include "dlops/dlops.hpp"

namespace dlops::test {

/// The cases of the LSTM hold the portable saved state, which a Fast kernel need not read or write.
/// While this lives, each such kernel has an adapter, which runs it on a saved state of its own.
template <class Op>
class OwnStateAdapters {
 public:
  OwnStateAdapters();
  ~OwnStateAdapters();
  OwnStateAdapters(const OwnStateAdapters&) = delete;
  OwnStateAdapters& operator=(const OwnStateAdapters&) = delete;

  /// The op's list, with the adapters in place of their kernels.
  [[nodiscard]] const std::vector<KernelInfo>& kernels() const { return kernels_; }

 private:
  std::vector<KernelInfo> kernels_ = list_kernels<Op>();
};

}  // namespace dlops::test
