#include "cuda/lstm/one_block/launch.cuh"

namespace dlops::cuda::lstm::one_block {

namespace {

using numerics::ForwardRecurrence;

/// A thread's weights are a row. They are read across the threads, and turned in shared memory.
template <int Terms>
__device__ __forceinline__ void hold_row(const numerics::StepWeights& from,
                                         float (&weights)[Terms]) {
  constexpr int width = 16;
  __shared__ float turned[most_threads][width + 1];
  const auto column_at = [](int i) {
    return ((i * static_cast<int>(blockDim.x)) + thread_index()) / width;
  };
#pragma unroll
  for (int i = 0; i < Terms; ++i)
    weights[i] = from.or_zero(column_at(i % width), (i / width * width) + (thread_index() % width));
#pragma unroll
  for (int first = 0; first < Terms; first += width) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < width; ++i)
      turned[column_at(i)][thread_index() % width] = weights[first + i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < width; ++i) weights[first + i] = turned[thread_index()][i];
  }
}

template <int Terms>
__global__ void __launch_bounds__(most_threads, 2)
    one_block_forward_kernel(const __grid_constant__ Launch<ForwardRecurrence> launch) {
  __shared__ __align__(16) float outputs[2][Terms];
  const ForwardRecurrence& problem = launch.problem;
  const auto direction = static_cast<int>(blockIdx.y);
  const numerics::ForwardDirection& own = problem.directions[direction];
  const auto hidden = static_cast<int>(problem.hidden);
  const int gate = thread_index() % gate_count;
  const bool exists = thread_index() / gate_count < hidden;
  const int unit = min(thread_index() / gate_count, hidden - 1);
  const int column = (gate * hidden) + unit;
  const bool leads = exists && gate == 0;
  for (int i = thread_index(); i < 2 * Terms; i += static_cast<int>(blockDim.x))
    outputs[i / Terms][i % Terms] = 0;
  await_inputs();
  admit_next_kernel();
  const float bias = own.bias_hh.data == nullptr ? 0.0F : own.bias_hh(0, column);
  float weights[Terms];
  hold_row(launch.weights[direction], weights);

  for (std::int64_t sample = blockIdx.x; sample < problem.batch.samples; sample += gridDim.x) {
    const std::int64_t length = problem.batch.length(sample);
    const std::int64_t start = problem.batch.start(sample);
    std::int64_t step = problem.first_step(sample, direction);
    float output = own_or_zero(own.h0.row(0, sample), unit);
    float cell = own_or_zero(own.c0.row(0, sample), unit);
    float next_input = length > 0 ? own.from_input.at(step, sample)[column] : 0.0F;
    __syncthreads();  // the sample before may still be read
    for (std::int64_t turn = 0; turn < length; ++turn) {
      if (leads) outputs[turn & 1][unit] = output;
      const float from_input = next_input;
      const std::int64_t next = step - ForwardRecurrence::earlier(direction);
      if (turn + 1 < length) next_input = own.from_input.at(next, sample)[column];
      __syncthreads();
      const float z =
          numerics::gate_argument(from_input, run_chain(weights, outputs[turn & 1]) + 0.0F, bias);
      // Both, since a branch would take them in turn.
      const float squashed = numerics::tanh(z);
      const float gated = numerics::sigmoid(z);
      const float value = numerics::fade(gate == 2 ? squashed : gated);
      const auto of_gate = [=](int which) {
        return __shfl_sync(whole_warp, value, which, gate_count);
      };
      const numerics::Gates gates{of_gate(0), of_gate(1), of_gate(2), of_gate(3)};
      cell = numerics::next_cell(gates, cell);
      output =
          rounded(problem.output_dtype, numerics::cell_output(gates.output, numerics::tanh(cell)));
      if (leads) own.y.at(step, sample)[unit] = output;
      if (exists && problem.saves) own.gates.at(start + step, sample)[column] = value;
      if (leads && problem.saves) own.cells.at(start + step, sample)[unit] = cell;
      step = next;
    }

    if (!leads) continue;
    if (own.hn.data != nullptr) own.hn.at(0, sample)[unit] = output;
    if (own.cn.data != nullptr) own.cn.at(0, sample)[unit] = cell;
    for (step = length; step < problem.batch.steps; ++step) {
      own.y.at(step, sample)[unit] = 0;
      problem.save(own, step, sample, unit, false, {}, 0);
    }
  }
}

}  // namespace

void forward(const ForwardRecurrence& problem, core::Workspace workspace) {
  launch(problem.hidden <= band_units / 2 ? one_block_forward_kernel<band_units / 2>
                                          : one_block_forward_kernel<band_units>,
         problem, workspace);
}

}  // namespace dlops::cuda::lstm::one_block
