#include "cuda/lstm/one_block/launch.cuh"

namespace dlops::cuda::lstm::one_block {

namespace {

using numerics::BackwardRecurrence;
using numerics::Gates;

/// What a step reads of one unit, which is fetched a step ahead.
struct StepInputs {
  Gates gates;
  float earlier_cell, grad_y;
};

/// A unit's four lanes have the four chains of its column.
__global__ void __launch_bounds__(most_threads, 2)
    one_block_backward_kernel(const __grid_constant__ Launch<BackwardRecurrence> launch) {
  // The padding puts the chains in different banks.
  __shared__ __align__(16) float arguments[2][gate_count][chain_terms + 4];
  const BackwardRecurrence& problem = launch.problem;
  const auto direction = static_cast<int>(blockIdx.y);
  const numerics::BackwardDirection& own = problem.directions[direction];
  const auto hidden = static_cast<int>(problem.hidden);
  const int gate = thread_index() % gate_count;
  const bool exists = thread_index() / gate_count < hidden;
  const int unit = min(thread_index() / gate_count, hidden - 1);
  const int column = (gate * hidden) + unit;
  const int earlier = BackwardRecurrence::earlier(direction);
  for (int term = thread_index(); term < most_threads; term += static_cast<int>(blockDim.x)) {
    for (auto& buffer : arguments) buffer[term / chain_terms][term % chain_terms] = 0;
  }
  await_inputs();
  admit_next_kernel();
  float weights[chain_terms];
#pragma unroll
  for (int i = 0; i < chain_terms; ++i)
    weights[i] = launch.weights[direction].or_zero(unit, (gate * chain_terms) + i);

  for (std::int64_t sample = blockIdx.x; sample < problem.batch.samples; sample += gridDim.x) {
    const std::int64_t length = problem.batch.length(sample);
    const std::int64_t start = problem.batch.start(sample);
    const float first_cell = own_or_zero(own.c0.row(0, sample), unit);
    const auto fetch = [&](std::int64_t step, bool is_first) {
      return StepInputs{Gates::load(own.gates.at(start + step, sample) + unit, hidden),
                        is_first ? first_cell : own.cells.at(start + step + earlier, sample)[unit],
                        own_or_zero(own.grad_y.row(step, sample), unit)};
    };
    std::int64_t step = problem.last_step(sample, direction);
    float grad_output = own_or_zero(own.grad_hn.row(0, sample), unit);
    float grad_cell = own_or_zero(own.grad_cn.row(0, sample), unit);
    StepInputs next = length > 0 ? fetch(step, length == 1) : StepInputs{};
    float squashed = numerics::tanh(length > 0 ? own.cells.at(start + step, sample)[unit] : 0.0F);
    __syncthreads();  // the sample before may still be read
    for (std::int64_t left = length; left > 0; --left, step += earlier) {
      const StepInputs now = next;
      if (left > 1) next = fetch(step + earlier, left == 2);
      const auto found =
          numerics::cell_gradient(now.gates, now.earlier_cell, squashed,
                                  numerics::output_gradient(now.grad_y, grad_output), grad_cell);
      const auto [i, f, g, o] = found.arguments;
      const float value = gate < 2 ? (gate == 0 ? i : f) : (gate == 2 ? g : o);
      if (exists) {
        arguments[left & 1][thread_index() / chain_terms][thread_index() % chain_terms] = value;
        own.grad_gates.at(step, sample)[column] = value;
      }
      grad_cell = found.earlier_cell;
      __syncthreads();
      squashed = numerics::tanh(now.earlier_cell);
      float sum = run_chain(weights, arguments[left & 1][gate]);
      sum += __shfl_xor_sync(whole_warp, sum, 1);
      grad_output = (sum + __shfl_xor_sync(whole_warp, sum, 2)) + 0.0F;
    }

    if (!exists) continue;
    for (step = length; step < problem.batch.steps; ++step)
      own.grad_gates.at(step, sample)[column] = 0;
    const numerics::GradientSink h0{own.grad_h0.row(0, sample), problem.accumulates_h0};
    const numerics::GradientSink c0{own.grad_c0.row(0, sample), problem.accumulates_c0};
    if (gate == 0 && h0.data != nullptr) h0.put(unit, grad_output);
    if (gate == 0 && c0.data != nullptr) c0.put(unit, grad_cell);
  }
}

}  // namespace

void backward(const BackwardRecurrence& problem, core::Workspace workspace) {
  launch(one_block_backward_kernel, problem, workspace);
}

}  // namespace dlops::cuda::lstm::one_block
