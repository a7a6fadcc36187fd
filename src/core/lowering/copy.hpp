#pragma once

#include "core/workspace.hpp"
#include "dlops/ops/copy.hpp"
#include "numerics/copy.hpp"

namespace dlops::core {

template <>
std::string_view dtype_refusal(const Copy& op, Floats floats);
template <>
std::string_view dtype_refusal(const Fill& op, Floats floats);

numerics::CopyProblem problem_of(const Copy& op);
numerics::CopyProblem problem_of(const Fill& op);

/// Calls `action` with a value of the unsigned type of this size.
template <class Action>
void with_element_type(int element_bytes, Action action) {
  if (element_bytes == 2) {
    action(std::uint16_t{});
  } else if (element_bytes == 4) {
    action(std::uint32_t{});
  } else {
    action(std::uint64_t{});
  }
}

}  // namespace dlops::core
