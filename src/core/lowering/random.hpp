#pragma once

#include "core/workspace.hpp"
#include "numerics/floats.hpp"
#include "numerics/random.hpp"

namespace dlops::core {

template <>
inline std::string_view dtype_refusal(const FillUniform& op, Floats floats) {
  return unless_among(floats, op.out);
}

template <>
inline std::string_view dtype_refusal(const FillNormal& op, Floats floats) {
  return unless_among(floats, op.out);
}

/// Calls `fill(out, size, distribution, ceiling, key, stream)` on packed memory.
template <class Op, class FillPacked>
void lower_random(const Op& op, Workspace workspace, FillPacked fill) {
  const auto out = workspace.packed_floats(op.out, false);
  if (workspace.sizing() || op.out.numel() == 0) return;
  float ceiling = numerics::infinity;
  if constexpr (std::is_same_v<Op, FillUniform>) ceiling = numerics::ceiling_of(op);
  fill(out, op.out.numel(), numerics::distribution_of(op), ceiling, op.key, workspace.stream());
  workspace.write_back(op.out, out.raw);
}

}  // namespace dlops::core
