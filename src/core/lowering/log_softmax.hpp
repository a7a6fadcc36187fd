#pragma once

#include "core/workspace.hpp"
#include "dlops/ops/log_softmax.hpp"
#include "numerics/log_softmax.hpp"

namespace dlops::core {

template <>
std::string_view dtype_refusal(const LogSoftmaxForward& op, Floats floats);
template <>
std::string_view dtype_refusal(const LogSoftmaxBackward& op, Floats floats);

// Neither calls `compute` for an empty problem.
void lower(const LogSoftmaxForward& op, Workspace workspace,
           void (*compute)(const numerics::LogSoftmaxProblem&, Workspace));
void lower(const LogSoftmaxBackward& op, Workspace workspace,
           void (*compute)(const numerics::LogSoftmaxGradient&, Workspace));

}  // namespace dlops::core
