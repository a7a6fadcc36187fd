#pragma once

#include "core/workspace.hpp"
#include "dlops/ops/checksum.hpp"
#include "numerics/bits.hpp"

namespace dlops::core {

template <>
inline std::string_view dtype_refusal(const Checksum& /*op*/, Floats /*floats*/) {
  return {};
}

inline numerics::ChecksumProblem problem_of(const Checksum& op, Workspace& workspace) {
  return {.data = workspace.packed<std::byte>(op.input),
          .count = op.input.numel(),
          .element_bytes = static_cast<int>(size_of(op.input.dtype())),
          .infinity = numerics::infinity_bits(op.input.dtype()),
          .seed = op.seed,
          .chain = op.chain,
          .out = op.out.data<std::int64_t>()};
}

}  // namespace dlops::core
