// The terms are the samples' outputs. In its padding a sample posts the output that it had.

#include "cuda/any_float.cuh"
#include "cuda/lstm/lstm.hpp"
#include "cuda/lstm/tensor/member.cuh"

namespace dlops::cuda::lstm::tensor {

namespace {

using numerics::Gates;

enum ForwardNote : std::uint8_t { from_input, output = gate_count, cell, forward_notes };

class Forward : public Member<1, forward_notes> {
 public:
  using Problem = numerics::ForwardRecurrence;

  __device__ __forceinline__ Forward(const Problem& problem, const Launch& launch, float* shared)
      : Member(launch, shared), problem_(problem), own_(problem.directions[direction]) {
    if (own_.bias_hh.data != nullptr && unit < problem.hidden)
      bias_ = Gates::load(&own_.bias_hh(0, unit), problem.hidden * own_.bias_hh.column_stride);
  }

  __device__ __forceinline__ void run() {
    for_each_wave(problem_.batch, [&](int first) { walk(first); });
  }

 private:
  [[nodiscard]] __device__ bool exists(int sample) const {
    return unit < problem_.hidden && sample < problem_.batch.samples;
  }

  __device__ __forceinline__ void walk(int first) {
    const std::int64_t steps = problem_.batch.steps;
    const int onward = -Problem::earlier(direction);
    std::int64_t step = problem_.step_at(0, direction);
    for_each_row([&](int row) {
      const int sample = first + row;
      note(cell, row) = exists(sample) ? element_or_zero(own_.c0.row(0, sample), unit) : 0.0F;
      note(output, row) = exists(sample) ? element_or_zero(own_.h0.row(0, sample), unit) : 0.0F;
      if (steps == 0) return;
      post(row, note(output, row));
      fetch_step(step, sample, row);
    });
    for (std::int64_t left = steps; left > 0; --left, step += onward) {
      ring.end_round();
      multiply();
      for_each_row([&](int row) { advance(step, first + row, row, left > 1 ? onward : 0); });
    }
    for_each_row([&](int row) {
      const int sample = first + row;
      if (!exists(sample)) return;
      if (own_.hn.data != nullptr) own_.hn.row(0, sample)[unit] = note(output, row);
      if (own_.cn.data != nullptr) own_.cn.row(0, sample)[unit] = note(cell, row);
    });
  }

  /// A group's threads call it together.
  __device__ __forceinline__ void post(int row, float value) const {
    const unsigned group = 0xffffU << (thread_index() & group_units);
    const float next = __shfl_xor_sync(group, value, 1);
    if (unit % 2 == 0) ring.post(ring.place_of(unit, row), narrow_pair(is_f16(), value, next));
  }

  __device__ __forceinline__ void fetch_step(std::int64_t step, int sample, int row) const {
#pragma unroll
    for (int gate = 0; gate < gate_count; ++gate)
      fetch(from_input + gate, row,
            own_.from_input.at(step, sample) + unit + (gate * problem_.hidden), exists(sample));
  }

  /// `onward` is 0 in the last step.
  __device__ __forceinline__ void advance(std::int64_t step, int sample, int row,
                                          int onward) const {
    const bool is_real = has(step, row) && unit < problem_.hidden;
    const Gates gates = numerics::gates_of({note(from_input, row), note(from_input + 1, row),
                                            note(from_input + 2, row), note(from_input + 3, row)},
                                           gates_in(sums<gate_count>(row)), bias_);
    const float new_cell = numerics::next_cell(gates, note(cell, row));
    const float new_output =
        rounded(problem_.factors, numerics::cell_output(gates.output, numerics::tanh(new_cell)));
    if (onward != 0) {
      post(row, is_real ? new_output : note(output, row));
      fetch_step(step + onward, sample, row);
    }

    if (is_real) {
      note(output, row) = new_output;
      note(cell, row) = new_cell;
    }
    if (!exists(sample)) return;
    own_.y.at(step, sample)[unit] = is_real ? new_output : 0.0F;
    problem_.save(own_, step, sample, unit, is_real, gates, new_cell);
  }

  const Problem& problem_;
  const numerics::ForwardDirection& own_;
  Gates bias_{};
};

}  // namespace

void forward(const numerics::ForwardRecurrence& problem, core::Workspace workspace) {
  if (!try_walk<Forward>(problem, plan_launch(problem, gate_count, stream_of(workspace).gpu),
                         workspace))
    stepwise::forward(problem, workspace);
}

}  // namespace dlops::cuda::lstm::tensor
