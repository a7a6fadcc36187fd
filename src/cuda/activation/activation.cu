#include "core/lowering/activation.hpp"
#include "cuda/activation/bf16_table.cuh"
#include "cuda/kernels.hpp"
#include "cuda/quad_pair.cuh"

namespace dlops::cuda {

namespace {

constexpr int activation_threads = 128;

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

/// Reads before it writes too.
__global__ void __launch_bounds__(table_threads)
    look_up_kernel(const Bf16Word* x, Bf16Word* y, std::int64_t words, Activation activation) {
  constexpr int in_flight = 4;
  __shared__ Bf16Table table;
  table.fill(activation);
  __syncthreads();
  await_inputs();
  admit_next_kernel();
  for (std::int64_t first = grid_thread_index(); first < words;
       first += in_flight * grid_threads()) {
    Bf16Word values[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (first + (i * grid_threads()) < words) values[i] = x[first + (i * grid_threads())];
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (first + (i * grid_threads()) < words)
        y[first + (i * grid_threads())] = table.activate(activation, values[i]);
    }
  }
}

bool suits_table(const numerics::ActivationProblem& problem, const Gpu& gpu) {
  const auto is_in_words = [](const auto& view) {
    return view.data.dtype == DType::bf16 && suits_quads(view) && aligned_for_quads(view.data.raw);
  };
  constexpr std::int64_t least_for_a_block = 12'000;
  return problem.size >= least_for_a_block * gpu.multiprocessors &&
         problem.activation >= Activation::gelu && problem.grad_y.data == nullptr &&
         is_in_words(problem.values) && is_in_words(problem.result);
}

template <class Batch>
auto* kernel_for(const numerics::ActivationProblem& problem) {
  return problem.grad_y.data == nullptr ? activation_kernel<false, Batch>
                                        : activation_kernel<true, Batch>;
}

void activate_all(const numerics::ActivationProblem& whole, detail::StreamState& state) {
  const CudaStream& stream = stream_of(state);
  numerics::ActivationProblem problem = whole;
  if (suits_table(whole, stream.gpu)) {
    stream.launch(look_up_kernel, stream.gpu.multiprocessors, table_threads,
                  whole.values.data.as<Bf16Word>(), whole.result.data.as<Bf16Word>(),
                  whole.size / batch_size, whole.activation);
    problem.size %= batch_size;
    if (problem.size == 0) return;
    problem.values.data = whole.values.data + (whole.size - problem.size);
    problem.result.data = whole.result.data + (whole.size - problem.size);
  }
  const bool by_quads = suits_quads(problem.values) && suits_quads(problem.result) &&
                        (problem.grad_y.data == nullptr || suits_quads(problem.grad_y));
  stream.launch(by_quads ? kernel_for<QuadPair>(problem) : kernel_for<ThreadBatch>(problem),
                numerics::ceil_div(problem.size, activation_threads * batch_size),
                activation_threads, problem);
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
