#include "cpu/lstm/line-inl.hpp"
#include "cpu/lstm/lstm.hpp"
#include "cpu/lstm/stepper.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

using numerics::ForwardDirection;
using numerics::ForwardRecurrence;
using numerics::gate_count;
using numerics::Sequence;

enum ForwardProduct : std::uint8_t { to_gates, to_output };

/// A step's state is the row of the step before it, so samples of any lengths share one loop.
class Forward {
 public:
  Forward(const ForwardRecurrence& problem, DType replayed, core::Workspace& workspace)
      : problem_(problem),
        batch_(problem.batch),
        hidden_(problem.hidden),
        stepper_(Stepper::work_of(problem, replayed), workspace) {
    for (int direction = 0; direction < problem.direction_count; ++direction) {
      biases_[direction] = workspace.take<float>(gate_count * hidden_);
      unprojected_[direction] =
          problem.projects
              ? Sequence<float>{workspace.take<float>(batch_.samples * hidden_), 0, hidden_}
              : problem.directions[direction].y;
    }
  }

  void run() const {
    for (int direction = 0; direction < problem_.direction_count; ++direction) {
      const auto& bias = problem_.directions[direction].bias_hh;
      for (std::int64_t i = 0; i < gate_count * hidden_; ++i)
        biases_[direction][i] = bias.data == nullptr ? 0.0F : bias(0, i);
    }
    const int shift = problem_.projects ? 1 : 0;
    stepper_.run(batch_.steps << shift, [&](const Share& share, std::int64_t stage) {
      if ((stage & shift) == to_gates) {
        advance(share, stage >> shift);
      } else {
        project(share, stage >> shift);
      }
    });
    stepper_.for_each_sequence([&](int direction, std::int64_t sample) { end(direction, sample); });
  }

 private:
  void advance(const Share& share, std::int64_t turn) const {
    const ForwardDirection& own = problem_.directions[share.direction];
    const std::int64_t step = problem_.step_at(turn, share.direction);
    const std::int64_t earlier = step + ForwardRecurrence::earlier(share.direction);
    stepper_.multiply(
        share, to_gates, turn,
        [&](std::int64_t sample) -> const float* {
          if (!batch_.has(step, sample)) return nullptr;
          const float* const state = batch_.row_or(own.y, own.h0, earlier, sample);
          return state == nullptr ? stepper_.zeros() : state;
        },
        [&](const PanelSums& block) {
          const Units units(block.panel * line_units, hidden_);
          for (const std::int64_t sample : std::span(block.samples, block.rows)) {
            for (int gate = 0; gate < gate_count; ++gate)
              units.prefetch(own.from_input.at(step, sample) + (gate * hidden_));
            units.prefetch(batch_.saved_row(own.cells, step, sample));
            units.prefetch(unprojected_[share.direction].row(step, sample));
          }
        },
        [&](const PanelSums& block) { update_cells(share.direction, step, block); });
  }

  /// In two loops, since each row's second half has to wait for its first.
  void update_cells(int direction, std::int64_t step, const PanelSums& block) const {
    const ForwardDirection& own = problem_.directions[direction];
    const Units units(block.panel * line_units, hidden_);
    const std::int64_t earlier = step + ForwardRecurrence::earlier(direction);
    alignas(64) Line bias[gate_count];
    for (int gate = 0; gate < gate_count; ++gate)
      units.load(biases_[direction] + (gate * hidden_), bias[gate]);
    alignas(64) Line cells[panel_rows];
    alignas(64) Line outputs[panel_rows];

    for (int row = 0; row < block.rows; ++row) {
      const std::int64_t sample = block.samples[row];
      const float* const sums = block.sums + (row * panel_columns);
      const float* const from_input = own.from_input.at(step, sample);
      alignas(64) float gates[gate_count * line_units];
      for (int gate = 0; gate < gate_count; ++gate)
        units.load(from_input + (gate * hidden_), gates + (gate * line_units));
      units.load(batch_.saved_row_or(own.cells, own.c0, earlier, sample), cells[row]);
      for (int i = 0; i < line_units; ++i) {
        const auto z = [&](int gate) __attribute__((always_inline)) {
          return numerics::gate_argument(gates[(gate * line_units) + i],
                                         sums[(gate * line_units) + i], bias[gate][i]);
        };
        const numerics::Gates open = numerics::activated({z(0), z(1), z(2), z(3)});
        open.store(gates + i, line_units);
        outputs[row][i] = open.output;
        cells[row][i] = numerics::next_cell(open, cells[row][i]);
      }
      if (!problem_.saves) continue;
      float* const stored = batch_.saved_row(own.gates, step, sample);
      for (int gate = 0; gate < gate_count; ++gate)
        units.store(gates + (gate * line_units), stored + (gate * hidden_));
    }
    for (int row = 0; row < block.rows; ++row) {
#pragma omp simd
      for (int i = 0; i < line_units; ++i)
        outputs[row][i] = numerics::cell_output(outputs[row][i], numerics::tanh(cells[row][i]));
      if (!problem_.projects) round_all(problem_.output_dtype, outputs[row], line_units);
      units.store(cells[row], batch_.saved_row(own.cells, step, block.samples[row]));
      units.store(outputs[row], unprojected_[direction].row(step, block.samples[row]));
    }
  }

  void project(const Share& share, std::int64_t turn) const {
    const std::int64_t step = problem_.step_at(turn, share.direction);
    stepper_.multiply(
        share, to_output, turn,
        [&](std::int64_t sample) {
          return batch_.has(step, sample) ? unprojected_[share.direction].row(step, sample)
                                          : nullptr;
        },
        [](const PanelSums&) {},
        [&](const PanelSums& block) {
          for (int row = 0; row < block.rows; ++row) {
            float* const y = problem_.directions[share.direction].y.row(step, block.samples[row]);
            for_each_line(block.panel, problem_.width, [&](Units units, int column) {
              float* const sums = block.sums + (row * panel_columns) + column;
              round_all(problem_.output_dtype, sums, units.count);
              units.store(sums, y);
            });
          }
        });
  }

  void end(int direction, std::int64_t sample) const {
    const ForwardDirection& own = problem_.directions[direction];
    const std::int64_t last = problem_.last_step(sample, direction);
    put_row(batch_.row_or(own.y, own.h0, last, sample), {own.hn.row(0, sample)}, problem_.width);
    put_row(batch_.saved_row_or(own.cells, own.c0, last, sample), {own.cn.row(0, sample)}, hidden_);
    clear_padding(batch_, sample, own.y, problem_.width);
    if (!problem_.saves_step(false)) return;
    clear_padding(batch_, sample, own.gates, gate_count * hidden_);
    clear_padding(batch_, sample, own.cells, hidden_);
  }

  const ForwardRecurrence& problem_;
  numerics::Batch batch_;
  std::int64_t hidden_;
  Stepper stepper_;
  float* biases_[2] = {};
  Sequence<float> unprojected_[2];  ///< without a projection, the output itself
};

void forward(const ForwardRecurrence& problem, DType replayed, core::Workspace workspace) {
  const Forward pass(problem, replayed, workspace);
  if (!workspace.sizing()) pass.run();
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(forward);

void recur_forward(const numerics::ForwardRecurrence& problem, DType replayed,
                   core::Workspace workspace) {
  DLOPS_DISPATCH(forward)(problem, replayed, workspace);
}

}  // namespace dlops::cpu
#endif
