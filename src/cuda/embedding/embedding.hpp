#pragma once

#include "core/lowering/embedding.hpp"

namespace dlops::cuda {

// Each checks the op's ids and offsets too.
void gather(const numerics::GatherProblem& given, const core::IndexNames& names,
            core::Workspace workspace);
void reduce_bags(const numerics::BagProblem& problem, const core::IndexNames& names,
                 core::Workspace workspace);
void renorm(const numerics::RenormProblem& problem, const core::IndexNames& names,
            core::Workspace workspace);
void sorted_gradient(const numerics::TableGradientProblem& problem, const core::IndexNames& names,
                     core::Workspace workspace);
/// More additions to one element, one after another, would lose precision.
inline constexpr int most_atomic_additions = 1024;
/// Each addition for the maxima of bags stands for this many bags.
inline constexpr int merged_bags = 32;
/// Only the dense form, and of bags only their maxima.
void atomic_gradient(const numerics::TableGradientProblem& problem, const core::IndexNames& names,
                     core::Workspace workspace);

/// So many ids fit in each block's shared memory. These two take no more.
inline constexpr int few_ids = 2048;
void reduce_few_bags(const numerics::BagProblem& problem, const core::IndexNames& names,
                     core::Workspace workspace);
/// For a dense gradient alone.
void few_ids_gradient(const numerics::TableGradientProblem& problem, const core::IndexNames& names,
                      core::Workspace workspace);

}  // namespace dlops::cuda
