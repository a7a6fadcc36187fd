#pragma once

#include "core/bad_index.hpp"
#include "core/workspace.hpp"
#include "numerics/loss.hpp"

namespace dlops::core {

template <>
std::string_view dtype_refusal(const CrossEntropy& op, Floats floats);
template <>
std::string_view dtype_refusal(const MseLoss& op, Floats floats);

/// Returns the problem that it gave to `compute`.
numerics::CrossEntropyProblem lower(const CrossEntropy& op, Workspace workspace,
                                    void (*compute)(const numerics::CrossEntropyProblem&,
                                                    Workspace));
void lower(const MseLoss& op, Workspace workspace,
           void (*compute)(const numerics::MseProblem&, Workspace));

inline constexpr IndexNames class_index_names{CrossEntropy::name, "target", "classes"};

}  // namespace dlops::core
