#pragma once

#include "core/workspace.hpp"
#include "numerics/lstm.hpp"

namespace dlops::cuda {

void check_lengths(const numerics::LengthCheck& check, detail::StreamState& state);
void move_rows(const numerics::RowMove& move, detail::StreamState& state);

/// None in a build without cuDNN.
void list_cudnn_kernels(core::KernelList& kernels);

/// A block for each sample, for at most 64 hidden units and no projection.
namespace lstm::one_block {
inline int warps_for(std::int64_t hidden) {
  return static_cast<int>(numerics::ceil_div(hidden, 8));
}
void forward(const numerics::ForwardRecurrence& problem, core::Workspace workspace);
void backward(const numerics::BackwardRecurrence& problem, core::Workspace workspace);
}  // namespace lstm::one_block

/// One launch for all steps, with the recurrent weights in registers. These take no projection.
namespace lstm::persistent {
void forward(const numerics::ForwardRecurrence& problem, core::Workspace workspace);
void backward(const numerics::BackwardRecurrence& problem, core::Workspace workspace);
}  // namespace lstm::persistent

/// The same on tensor cores.
namespace lstm::tensor {
void forward(const numerics::ForwardRecurrence& problem, core::Workspace workspace);
void backward(const numerics::BackwardRecurrence& problem, core::Workspace workspace);
}  // namespace lstm::tensor

/// Two launches for each product of each step. These take any size, on any GPU.
namespace lstm::stepwise {
void forward(const numerics::ForwardRecurrence& problem, core::Workspace workspace);
void backward(const numerics::BackwardRecurrence& problem, core::Workspace workspace);
}  // namespace lstm::stepwise

}  // namespace dlops::cuda
