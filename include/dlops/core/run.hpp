#pragma once

#include <cstddef>
#include <iosfwd>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dlops/core/kernel.hpp"
#include "dlops/core/policy.hpp"
#include "dlops/runtime/stream.hpp"

namespace dlops::inline v1 {

/// For one call.
struct RunOptions {
  /// Overrides the scope's and the process's policy.
  std::optional<Policy> policy{};
  /// Forces the kernel of this name. It must fit the device, the problem and the policy.
  std::string_view kernel{};
  /// At least `scratch_bytes` of the stream's device's memory, at any alignment. Left out, the
  /// stream provides it.
  std::span<std::byte> scratch{};
  /// Overrides the scope's and the process's arithmetic.
  std::optional<Math> math{};
};

/// Checks the op, picks a kernel and launches it. On a GPU this only enqueues; on the CPU the op
/// has finished on return. Fast may first wait and time its candidates (docs/tuning.md).
template <Operation Op>
DLOPS_API void run(const Stream& stream, const Op& op, const RunOptions& options = {});

/// Whether the op and the options are valid and some kernel takes it.
template <Operation Op>
DLOPS_API bool supports(const Stream& stream, const Op& op, const RunOptions& options = {});

/// The scratch that `run` needs with these arguments, whichever kernel Fast comes to choose.
template <Operation Op>
DLOPS_API std::size_t scratch_bytes(const Stream& stream, const Op& op,
                                    const RunOptions& options = {});

/// What `explain` finds.
struct Explanation {
  struct PassedOver {
    std::string kernel;
    std::string reason;
  };

  std::string op;
  Device device;
  Policy policy = Policy::Safe;
  /// Empty if no kernel fits. Its guarantee and its math are what the call gets.
  std::optional<KernelInfo> chosen;
  /// The chosen kernel's own account of its plan, if it gives one.
  std::string plan;
  /// The device's other kernels for this op.
  std::vector<PassedOver> passed_over;
};

/// The kernel that `run` would choose, and why not the others. Runs and times nothing.
template <Operation Op>
DLOPS_API Explanation explain(const Stream& stream, const Op& op, const RunOptions& options = {});

DLOPS_API std::string to_string(const Explanation& explanation);
DLOPS_API std::ostream& operator<<(std::ostream& out, const Explanation& explanation);

}  // namespace dlops::inline v1
