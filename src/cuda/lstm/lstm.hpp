#pragma once

#include <bit>

#include "core/workspace.hpp"
#include "cuda/lstm/weight_cut.hpp"
#include "numerics/lstm.hpp"

namespace dlops::cuda {

void check_lengths(const numerics::LengthCheck& check, detail::StreamState& state);
void move_rows(const numerics::RowMove& move, detail::StreamState& state);

/// None in a build without cuDNN.
void list_cudnn_kernels(core::KernelList& kernels);

/// A block for each sample, or past 64 hidden units a cluster. These take no projection.
namespace lstm::per_sample {
inline constexpr int cluster_blocks = 8;  ///< at most
inline constexpr int most_hidden = 4 * band_units;
inline int padded_bands(std::int64_t hidden) {
  return static_cast<int>(std::bit_ceil<unsigned>(bands_of(hidden)));
}
/// A sample's.
inline int warps_for(std::int64_t hidden) {
  const int bands = padded_bands(hidden);
  return static_cast<int>(
      numerics::round_up(numerics::ceil_div(hidden * bands, 8), bands == 1 ? 1 : cluster_blocks));
}
void forward(const numerics::ForwardRecurrence& problem, core::Workspace workspace);
void backward(const numerics::BackwardRecurrence& problem, core::Workspace workspace);
}  // namespace lstm::per_sample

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
