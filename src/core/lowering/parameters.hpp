#pragma once

#include <span>

#include "core/workspace.hpp"
#include "numerics/optimizer.hpp"

namespace dlops::core {

template <>
std::string_view dtype_refusal(const Sgd& op, Floats floats);
template <>
std::string_view dtype_refusal(const AdamW& op, Floats floats);
template <>
std::string_view dtype_refusal(const Adagrad& op, Floats floats);
template <>
std::string_view dtype_refusal(const ClipGradNorm& op, Floats floats);

using Parameters = std::span<const numerics::Parameter>;

/// For the optimizers and ClipGradNorm. The stream's `stored_parameters` go with the parameters.
template <class Op>
void lower_parameters(const Op& op, Workspace workspace,
                      void (*compute)(const Op&, Parameters, Workspace));

}  // namespace dlops::core
