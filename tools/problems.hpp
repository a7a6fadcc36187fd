#pragma once

// The self-test's problems, and their known answers.

#include <cstdint>
#include <dlops/core/run.hpp>
#include <memory>
#include <span>
#include <string_view>

#include "stage.hpp"

namespace command {

/// An op of any type, with its stream.
class Call {
 public:
  virtual ~Call() = default;
  [[nodiscard]] virtual dlops::Explanation explain(const dlops::RunOptions& options) const = 0;
  virtual void run(const dlops::RunOptions& options) const = 0;
};

struct Problem {
  std::string_view op;
  std::string_view name;
  /// The checksum of the outputs under Safe, which is the same on every device.
  std::uint64_t answer;
  /// The result must not outlive the stage.
  std::unique_ptr<Call> (*set_up)(Stage&);
  /// Sized to fill a GPU. A CPU takes it only in a soak, and only on its best vector target.
  bool is_heavy = false;
  dlops::DType factors = dlops::DType::f32;
};

std::span<const Problem> problems();

}  // namespace command
