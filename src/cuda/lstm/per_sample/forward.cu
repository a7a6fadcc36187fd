// A unit's lanes have its four gates, for each band's chain.

#include "cuda/lstm/per_sample/launch.cuh"

namespace dlops::cuda::lstm::per_sample {

namespace {

template <int Bands, int Terms = chain_terms>
struct Forward {
  using Problem = numerics::ForwardRecurrence;
  static constexpr int bands = Bands;

  /// A thread's weights lie in a row. They are read across the threads, and turned in shared
  /// memory.
  static __device__ __forceinline__ void hold(const numerics::StepWeights& from, int block_bits,
                                              float (&weights)[Terms]) {
    constexpr int width = 16;
    __shared__ float turned[most_threads<Bands>][width + 1];
    const auto holder_of = [](int i) {
      return ((i * static_cast<int>(blockDim.x)) + thread_index()) / width;
    };
#pragma unroll
    for (int i = 0; i < Terms; ++i) {
      const Seat<Bands> holder(holder_of(i % width), from.terms, block_bits);
      weights[i] = from.or_zero((gate_count * holder.unit) + holder.gate,
                                (holder.lane / gate_count * chain_terms) + (i / width * width) +
                                    (thread_index() % width));
    }
#pragma unroll
    for (int first = 0; first < Terms; first += width) {
      __syncthreads();
#pragma unroll
      for (int i = 0; i < width; ++i)
        turned[holder_of(i)][thread_index() % width] = weights[first + i];
      __syncthreads();
#pragma unroll
      for (int i = 0; i < width; ++i) weights[first + i] = turned[thread_index()][i];
    }
  }

  static __device__ __forceinline__ void run(const Launch<Problem>& launch) {
    __shared__ typename Exchange<Bands, 1>::Memory memory;
    const Problem& problem = launch.problem;
    const auto direction = static_cast<int>(blockIdx.y);
    const numerics::ForwardDirection& own = problem.directions[direction];
    const int onward = -Problem::earlier(direction);
    const Seat<Bands> seat(thread_index(), problem.hidden, launch.block_bits);
    const int unit = seat.read_unit;
    Exchange<Bands, 1> outputs(memory, seat.blocks(), seat.unit, seat.lane / gate_count);
    await_inputs();
    admit_next_kernel();
    const float bias = own.bias_hh.data == nullptr ? 0.0F : own.bias_hh(0, seat.column);
    float weights[Terms];
    hold(launch.weights[direction], launch.block_bits, weights);

    for (std::int64_t sample = seat.first_sample(); sample < problem.batch.samples;
         sample += seat.sample_stride()) {
      const std::int64_t length = problem.batch.length(sample);
      const std::int64_t first = problem.first_step(sample, direction);
      const std::int64_t saved = problem.batch.start(sample) + first;
      Cursor inputs(own.from_input, first, sample, seat.column, onward);
      Cursor y(own.y, first, sample, unit, onward);
      Cursor saved_gate(own.gates, saved, sample, seat.column, onward);
      Cursor saved_cell(own.cells, saved, sample, unit, onward);
      float output = element_or_zero(own.h0.row(0, sample), unit);
      float cell = element_or_zero(own.c0.row(0, sample), unit);
      float next_input = length > 0 ? *inputs.at : 0.0F;
      if (length > 0) outputs.post({seat.exists ? output : 0.0F});
      for (std::int64_t left = length; left > 0; --left) {
        const float from_input = next_input;
        inputs.next_turn();
        if (left > 1) next_input = *inputs.at;
        const float from_state =
            seat.template total_of<gate_count>(run_chain(weights, outputs.receive()));
        const float z = numerics::gate_argument(from_input, from_state, bias);
        // Both, since a branch would take them in turn.
        const float squashed = numerics::tanh(z);
        const float gated = numerics::sigmoid(z);
        const float value = numerics::fade(seat.gate == 2 ? squashed : gated);
        const auto of_gate = [=](int which) {
          return __shfl_sync(whole_warp, value, which, gate_count);
        };
        const numerics::Gates gates{of_gate(0), of_gate(1), of_gate(2), of_gate(3)};
        cell = numerics::next_cell(gates, cell);
        output = rounded(problem.output_dtype,
                         numerics::cell_output(gates.output, numerics::tanh(cell)));
        if (left > 1) outputs.post({seat.exists ? output : 0.0F});
        if (seat.leads()) *y.at = output;
        if (seat.keeps_gate() && problem.saves) *saved_gate.at = value;
        if (seat.leads() && problem.saves) *saved_cell.at = cell;
        for (Cursor<float>* each : {&y, &saved_gate, &saved_cell}) each->next_turn();
      }

      if (!seat.leads()) continue;
      if (own.hn.data != nullptr) own.hn.at(0, sample)[unit] = output;
      if (own.cn.data != nullptr) own.cn.at(0, sample)[unit] = cell;
      for (std::int64_t step = length; step < problem.batch.steps; ++step) {
        own.y.at(step, sample)[unit] = 0;
        problem.save(own, step, sample, unit, false, {}, 0);
      }
    }
    outputs.meet();
  }
};

}  // namespace

void forward(const numerics::ForwardRecurrence& problem, core::Workspace workspace) {
  constexpr int half = chain_terms / 2;
  if (problem.hidden <= half) {
    try_launch<Forward<1, half>>(problem, workspace);
  } else if (!try_walk<Forward>(problem, workspace)) {
    stepwise::forward(problem, workspace);
  }
}

}  // namespace dlops::cuda::lstm::per_sample
