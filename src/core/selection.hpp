#pragma once

#include "core/call.hpp"
#include "core/stream_state.hpp"

namespace dlops::core {

inline Policy policy_of(const Call& call) {
  return call.options.policy ? *call.options.policy : current_policy();
}

inline Math math_of(const Call& call) {
  return call.options.math ? *call.options.math : current_math();
}

/// A checked call, and the kernels that it chooses among. It holds the stream's turn.
class Selection {
 public:
  explicit Selection(const Call& call);

  [[nodiscard]] Policy policy() const { return policy_; }
  [[nodiscard]] Math math() const { return math_; }

  /// Null if none fits.
  [[nodiscard]] const AnyKernel* first_fit() const;
  /// Throws Unsupported for null.
  [[nodiscard]] const AnyKernel& required(const AnyKernel* kernel) const;
  /// The kernel to run. For a problem that is new to Fast, it may wait and time the candidates.
  [[nodiscard]] const AnyKernel& tune_and_choose();
  /// Enough for any kernel that the call may come to choose.
  [[nodiscard]] std::size_t most_bytes(const KernelBytes& bytes_of) const;
  [[nodiscard]] std::size_t most_scratch_bytes() const;

  void check_viewed_values();
  [[nodiscard]] Explanation explain() const;
  void log_choice(const AnyKernel& kernel) const;

 private:
  /// Empty if the kernel, which is of the stream's device, may take the call.
  [[nodiscard]] std::string_view objection(const AnyKernel& kernel) const;
  [[nodiscard]] std::string_view math_objection(const KernelInfo& kernel) const;
  [[nodiscard]] bool has_hopper_math(const KernelInfo& kernel) const;
  [[nodiscard]] bool fits(const AnyKernel& kernel) const {
    return kernel.info.device == turn_->device.kind && objection(kernel).empty();
  }

  /// Whether timing decides the choice, and not the list's order.
  [[nodiscard]] bool tunes() const { return safe_ != nullptr; }
  [[nodiscard]] const AnyKernel* kernel_to_beat() const;
  /// Null if the problem has not been timed.
  [[nodiscard]] const AnyKernel* remembered() const;
  /// Times the problem that `remembered` has just missed. Null if that settles nothing.
  const AnyKernel* tune();

  const Call& call_;
  StreamTurn turn_;
  std::shared_ptr<const OpKernels> list_;
  const KernelList& kernels_;
  Policy policy_;
  Math math_;
  bool needs_hopper_;
  Checker checker_;
  /// Set if it tunes: the kernel that runs until another has proved faster and right.
  const AnyKernel* safe_ = nullptr;
};

}  // namespace dlops::core
