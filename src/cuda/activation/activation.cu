#include "core/lowering/activation.hpp"
#include "cuda/kernels.hpp"
#include "cuda/quad_pair.cuh"

namespace dlops::cuda {

namespace {

constexpr int activation_threads = 128;

/// Gives `result(kind, i)` for a batch. The kind is a constant in each branch, so that the eight
/// elements' arithmetic can overlap.
template <Activation Kind = Activation::sigmoid, class Result>
__device__ __forceinline__ BatchValues for_activation(Activation activation, const Result& result) {
  if constexpr (Kind != Activation::none) {
    if (activation != Kind)
      return for_activation<static_cast<Activation>(static_cast<int>(Kind) - 1)>(activation,
                                                                                 result);
  }
  return BatchValues::each([&](int i) { return result(Kind, i); });
}

/// A thread takes one batch, and reads it before it writes, so the op may be in place.
template <bool Backward, class Batch>
__global__ void __launch_bounds__(activation_threads)
    activation_kernel(const __grid_constant__ numerics::ActivationProblem problem) {
  await_inputs();
  admit_next_kernel();
  const Batch batch = Batch::in_grid(problem.size);
  const BatchValues values = fetch(problem.values, batch);
  const BatchValues grad_y = Backward ? fetch(problem.grad_y, batch) : BatchValues{};
  const BatchValues results = for_activation(problem.activation, [&](Activation kind, int i) {
    return Backward ? numerics::activation_gradient(kind, values.at[i], grad_y.at[i])
                    : numerics::activate(kind, values.at[i]);
  });
  put(problem.result, batch, [&](int i) { return results.at[i]; });
}

template <class Batch>
auto* kernel_for(const numerics::ActivationProblem& problem) {
  return problem.grad_y.data == nullptr ? activation_kernel<false, Batch>
                                        : activation_kernel<true, Batch>;
}

void activate_all(const numerics::ActivationProblem& problem, detail::StreamState& state) {
  const bool by_quads = suits_quads(problem.values) && suits_quads(problem.result) &&
                        (problem.grad_y.data == nullptr || suits_quads(problem.grad_y));
  stream_of(state).launch(
      by_quads ? kernel_for<QuadPair>(problem) : kernel_for<ThreadBatch>(problem),
      numerics::ceil_div(problem.size, activation_threads * batch_size), activation_threads,
      problem);
}

}  // namespace

void list_activation_kernels(core::KernelList& kernels) {
  const auto routine = [](const auto& op, core::Workspace workspace) {
    core::lower(op, workspace, activate_all);
  };
  kernels.emplace_back(
      core::make_kernel<ActivationForward>("cuda.elements", DeviceKind::cuda, routine));
  kernels.emplace_back(
      core::make_kernel<ActivationBackward>("cuda.elements", DeviceKind::cuda, routine));
}

}  // namespace dlops::cuda
