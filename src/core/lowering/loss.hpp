#pragma once

#include "core/bad_index.hpp"
#include "core/workspace.hpp"
#include "numerics/binary_loss.hpp"
#include "numerics/loss.hpp"

namespace dlops::core {

template <>
std::string_view dtype_refusal(const CrossEntropy& op, Floats floats);
template <>
std::string_view dtype_refusal(const MseLoss& op, Floats floats);
template <>
std::string_view dtype_refusal(const NllLoss& op, Floats floats);
template <>
std::string_view dtype_refusal(const BceWithLogits& op, Floats floats);

void lower(const CrossEntropy& op, Workspace workspace,
           void (*compute)(const numerics::CrossEntropyProblem&, Workspace));
void lower(const NllLoss& op, Workspace workspace,
           void (*compute)(const numerics::NllProblem&, Workspace));
void lower(const MseLoss& op, Workspace workspace,
           void (*compute)(const numerics::MseProblem&, Workspace));
void lower(const BceWithLogits& op, Workspace workspace,
           void (*compute)(const numerics::BceProblem&, Workspace));

/// Where the rows' terms go; null if they are not wanted.
inline numerics::FloatAddress<numerics::AnyFloat> terms_of(const numerics::ClassTargets& targets,
                                                           Workspace& workspace) {
  const numerics::LossReduction& reduction = targets.reduction;
  const auto terms = reduction.reduces ? workspace.take<float>(targets.rows) : reduction.loss;
  return reduction.loss == nullptr ? nullptr : terms;
}

template <class Loss>
inline constexpr IndexNames class_index_names{Loss::name, "target", "classes"};

}  // namespace dlops::core
