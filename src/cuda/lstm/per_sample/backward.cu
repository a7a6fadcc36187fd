// A unit's lanes have the chains of its column.

#include "cuda/lstm/per_sample/launch.cuh"

namespace dlops::cuda::lstm::per_sample {

namespace {

/// What a step reads of one unit, which is fetched a step ahead.
struct StepInputs {
  numerics::Gates gates;
  float earlier_cell, grad_y;
};

template <int Bands>
struct Backward {
  using Problem = numerics::BackwardRecurrence;
  static constexpr int bands = Bands;

  static __device__ __forceinline__ void run(const Launch<Problem>& launch) {
    __shared__ typename Exchange<Bands, gate_count>::Memory memory;
    const Problem& problem = launch.problem;
    const auto direction = static_cast<int>(blockIdx.y);
    const numerics::BackwardDirection& own = problem.directions[direction];
    const int back = Problem::earlier(direction);
    const auto hidden = static_cast<int>(problem.hidden);
    const Seat<Bands> seat(thread_index(), hidden, launch.block_bits);
    const int unit = seat.read_unit;
    Exchange<Bands, gate_count> arguments(memory, seat.blocks(), seat.unit, seat.lane);
    await_inputs();
    admit_next_kernel();
    float weights[chain_terms];
#pragma unroll
    for (int i = 0; i < chain_terms; ++i)
      weights[i] = launch.weights[direction].or_zero(unit, (seat.lane * chain_terms) + i);

    for (std::int64_t sample = seat.first_sample(); sample < problem.batch.samples;
         sample += seat.sample_stride()) {
      const std::int64_t length = problem.batch.length(sample);
      const std::int64_t last = problem.last_step(sample, direction);
      const std::int64_t saved = problem.batch.start(sample) + last;
      Cursor gates(own.gates, saved, sample, unit, back);
      Cursor cells(own.cells, saved, sample, unit, back);
      Cursor grad_y(own.grad_y, last, sample, unit, back);
      Cursor grad_gate(own.grad_gates, last, sample, seat.column, back);
      const float first_cell = element_or_zero(own.c0.row(0, sample), unit);
      const auto fetch = [&](bool is_first) {
        cells.next_turn();
        const StepInputs inputs{numerics::Gates::load(gates.at, hidden),
                                is_first ? first_cell : *cells.at,
                                own.grad_y.data == nullptr ? 0.0F : *grad_y.at};
        gates.next_turn();
        grad_y.next_turn();
        return inputs;
      };
      float grad_output = element_or_zero(own.grad_hn.row(0, sample), unit);
      float grad_cell = element_or_zero(own.grad_cn.row(0, sample), unit);
      float squashed = numerics::tanh(length > 0 ? *cells.at : 0.0F);
      StepInputs now = length > 0 ? fetch(length == 1) : StepInputs{};
      for (std::int64_t left = length; left > 0; --left) {
        const auto found =
            numerics::cell_gradient(now.gates, now.earlier_cell, squashed,
                                    numerics::output_gradient(now.grad_y, grad_output), grad_cell);
        arguments.post(seat.exists ? quad_of(found.arguments) : Floats<gate_count>{});
        const float earlier_cell = now.earlier_cell;
        if (left > 1) now = fetch(left == 2);
        const auto [i, f, g, o] = found.arguments;
        if (seat.keeps_gate())
          *grad_gate.at = seat.gate < 2 ? (seat.gate == 0 ? i : f) : (seat.gate == 2 ? g : o);
        grad_gate.next_turn();
        grad_cell = found.earlier_cell;
        squashed = numerics::tanh(earlier_cell);
        grad_output = seat.template total_of<1>(run_chain(weights, arguments.receive()));
      }

      if (!seat.keeps_gate()) continue;
      for (std::int64_t step = length; step < problem.batch.steps; ++step)
        own.grad_gates.at(step, sample)[seat.column] = 0;
      if (seat.leads()) problem.put_state_gradients(own, sample, unit, grad_output, grad_cell);
    }
    arguments.meet();
  }
};

}  // namespace

void backward(const numerics::BackwardRecurrence& problem, core::Workspace workspace) {
  if (!try_walk<Backward>(problem, workspace)) stepwise::backward(problem, workspace);
}

}  // namespace dlops::cuda::lstm::per_sample
