// The terms are the gradients of the gates, which are zeros in a sample's padding.

#include "cuda/lstm/lstm.hpp"
#include "cuda/lstm/tensor/member.cuh"

namespace dlops::cuda::lstm::tensor {

namespace {

enum BackwardNote : std::uint8_t {
  saved_gates,
  saved_cell = gate_count,
  earlier_cell,
  grad_y,
  grad_output,  ///< from the later steps, as is the next
  grad_cell,
  backward_notes
};

template <int Span>
class Backward : public Member<Span, backward_notes> {
  using Base = Member<Span, backward_notes>;
  using Base::direction, Base::unit, Base::ring, Base::note, Base::has, Base::for_each_row;

 public:
  using Problem = numerics::BackwardRecurrence;

  __device__ __forceinline__ Backward(const Problem& problem, const Launch& launch, float* shared)
      : Base(launch, shared), problem_(problem), own_(problem.directions[direction]) {}

  __device__ __forceinline__ void run() {
    this->for_each_wave(problem_.batch, [&](int first) { walk(first); });
  }

 private:
  [[nodiscard]] __device__ bool exists(int sample) const {
    return unit < problem_.hidden && sample < problem_.batch.samples;
  }
  [[nodiscard]] __device__ int back() const { return Problem::earlier(direction); }

  __device__ __forceinline__ void walk(int first) {
    const std::int64_t steps = problem_.batch.steps;
    std::int64_t step = problem_.step_at(steps - 1, direction);
    for_each_row([&](int row) {
      const int sample = first + row;
      const auto start = [&](const numerics::Sequence<const float>& state) {
        return exists(sample) ? element_or_zero(state.row(0, sample), unit) : 0.0F;
      };
      note(grad_output, row) = start(own_.grad_hn);
      note(grad_cell, row) = start(own_.grad_cn);
      if (steps > 0) fetch_step(step, sample, row);
    });
    this->await_notes();
    for (std::int64_t left = steps; left > 0; --left, step += back()) {
      for_each_row([&](int row) { retreat(step, first + row, row, left > 1); });
      ring.end_round();
      this->multiply();
    }
    for_each_row([&](int row) {
      const int sample = first + row;
      if (!exists(sample)) return;
      problem_.put_state_gradients(own_, sample, unit, from_later(step, row), note(grad_cell, row));
    });
  }

  /// Takes in the last product, if the sample had that step.
  [[nodiscard]] __device__ __forceinline__ float from_later(std::int64_t step, int row) const {
    float& carried = note(grad_output, row);
    if (!has(step - back(), row)) return carried;
    return carried = this->template sums<1>(row).at[0];
  }

  __device__ __forceinline__ void fetch_step(std::int64_t step, int sample, int row) const {
    const bool is_real = has(step, row) && unit < problem_.hidden;
    const bool has_earlier = has(step + back(), row);
    const std::int64_t place = step + (is_real ? problem_.batch.start(sample) : 0);
#pragma unroll
    for (int gate = 0; gate < gate_count; ++gate) {
      this->fetch(saved_gates + gate, row,
                  own_.gates.at(place, sample) + unit + (gate * problem_.hidden), is_real);
    }
    this->fetch(saved_cell, row, own_.cells.at(place, sample) + unit, is_real);
    this->fetch(
        earlier_cell, row,
        (has_earlier ? own_.cells.at(place + back(), sample) : own_.c0.at(0, sample)) + unit,
        is_real && (has_earlier || own_.c0.data != nullptr));
    this->fetch(grad_y, row, own_.grad_y.at(step, sample) + unit,
                is_real && own_.grad_y.data != nullptr);
  }

  __device__ __forceinline__ void retreat(std::int64_t step, int sample, int row,
                                          bool goes_on) const {
    const bool is_real = has(step, row) && unit < problem_.hidden;
    const auto [arguments, earlier] = numerics::cell_gradient(
        {note(saved_gates, row), note(saved_gates + 1, row), note(saved_gates + 2, row),
         note(saved_gates + 3, row)},
        note(earlier_cell, row), numerics::tanh(note(saved_cell, row)),
        numerics::output_gradient(note(grad_y, row), from_later(step, row)), note(grad_cell, row));
    const uint2 terms = is_real ? narrow_gates(this->is_f16(), arguments) : uint2{};
    ring.post(ring.place_of(gate_count * unit, row), terms);

    if (goes_on) fetch_step(step + back(), sample, row);
    if (is_real) note(grad_cell, row) = earlier;
    if (exists(sample))
      store_gates(own_.narrow_grad_gates.at(step, sample) + unit, problem_.hidden, terms);
  }

  const Problem& problem_;
  const numerics::BackwardDirection& own_;
};

}  // namespace

void backward(const numerics::BackwardRecurrence& problem, core::Workspace workspace) {
  const Launch launch = plan_launch(problem, 1, stream_of(workspace).gpu);
  const int span = launch.share.span;
  const auto walk = span == 1 ? try_walk<Backward<1>>
                              : (span == 2 ? try_walk<Backward<2>> : try_walk<Backward<4>>);
  if (!walk(problem, launch, workspace)) stepwise::backward(problem, workspace);
}

}  // namespace dlops::cuda::lstm::tensor
