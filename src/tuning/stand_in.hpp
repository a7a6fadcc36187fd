#pragma once

#include <string>
#include <vector>

#include "core/call.hpp"
#include "tuning/trial_buffer.hpp"

namespace dlops::core {

/// A call's op with the same layouts on memory of its own, so that kernels can be tried on it. Its
/// real numbers are seeded. Its integers are copies of the caller's, and its scalars are the
/// caller's.
class StandIn {
 public:
  /// The memory that one would take for a call with these footprints.
  static std::uint64_t bytes_for(std::span<const Footprint> footprints);

  explicit StandIn(const Call& call);

  [[nodiscard]] bool has_narrow_views() const;

  [[nodiscard]] const void* op() const { return op_; }
  /// Seeds what the op reads, and poisons what it overwrites.
  void reset() const;
  /// Keeps what the memory now holds as the right result. False if the op has left an output as it
  /// was.
  bool expect();
  /// Empty if the memory agrees with that, within `tolerance` times each view's largest change.
  [[nodiscard]] std::string disagreement(double tolerance) const;

 private:
  Keeper keeper_;
  const void* op_;
  std::vector<TrialBuffer> buffers_;
};

}  // namespace dlops::core
