#include "cpu/lstm/line-inl.hpp"
#include "cpu/lstm/lstm.hpp"
#include "cpu/lstm/stepper.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

using numerics::BackwardDirection;
using numerics::BackwardRecurrence;
using numerics::gate_count;

enum BackwardProduct : std::uint8_t { to_hidden, to_cells };

/// A step multiplies the gates' gradient of the step after it, and finishes its own from that.
class Backward {
 public:
  Backward(const BackwardRecurrence& problem, DType replayed, core::Workspace& workspace)
      : problem_(problem),
        batch_(problem.batch),
        hidden_(problem.hidden),
        woven_pitch_(gate_count * numerics::round_up(hidden_, line_units) + line_units),
        stepper_(Stepper::work_of(problem, replayed), workspace) {
    for (int direction = 0; direction < problem.direction_count; ++direction) {
      woven_[direction] = workspace.take<float>(2 * batch_.samples * woven_pitch_);
      grad_cells_[direction] = {workspace.take<float>(batch_.samples * hidden_), 0, hidden_};
    }
  }

  void run() const {
    const int shift = problem_.projects ? 1 : 0;
    const std::int64_t stages = batch_.steps << shift;
    const bool wants_h0 = problem_.directions[0].grad_h0.data != nullptr;
    stepper_.run(stages + (wants_h0 ? 1 : 0), [&](const Share& share, std::int64_t stage) {
      if (stage == stages) {
        reach_h0(share);
      } else if ((stage & shift) == to_hidden) {
        retreat(share, stage >> shift);
      } else {
        unproject(share, stage >> shift);
      }
    });
    stepper_.for_each_sequence([&](int direction, std::int64_t sample) { end(direction, sample); });
  }

 private:
  [[nodiscard]] std::int64_t step_at(std::int64_t turn, int direction) const {
    return problem_.step_at(batch_.steps - 1 - turn, direction);
  }

  /// The gates' gradient again, unit by unit, as the product takes it. Two steps are kept.
  [[nodiscard]] float* woven(int direction, std::int64_t step, std::int64_t sample) const {
    return woven_[direction] + ((((step & 1) * batch_.samples) + sample) * woven_pitch_);
  }

  void retreat(const Share& share, std::int64_t turn) const {
    const int direction = share.direction;
    const BackwardDirection& own = problem_.directions[direction];
    const std::int64_t step = step_at(turn, direction);
    const std::int64_t later = step - BackwardRecurrence::earlier(direction);
    stepper_.multiply(
        share, to_hidden, turn,
        [&](std::int64_t sample) -> const float* {
          if (!batch_.has(step, sample)) return nullptr;
          return batch_.has(later, sample) ? woven(direction, later, sample) : stepper_.zeros();
        },
        [&](const PanelSums& block) {
          if (!problem_.projects) prefetch_cells(direction, step, block);
        },
        [&](const PanelSums& block) {
          for (int row = 0; row < block.rows; ++row) {
            const std::int64_t sample = block.samples[row];
            for_each_line(block.panel, problem_.width, [&](Units units, int column) {
              float* const sums = block.sums + (row * panel_columns) + column;
              if (!batch_.has(later, sample)) units.load(own.grad_hn.row(0, sample), sums);
              alignas(64) Line from_above;
              units.load(own.grad_y.row(step, sample), from_above);
#pragma omp simd
              for (int i = 0; i < line_units; ++i)
                sums[i] = numerics::output_gradient(from_above[i], sums[i]);
              if (problem_.projects) units.store(sums, own.grad_projected.row(step, sample));
            });
          }
          if (!problem_.projects) finish_cells(direction, step, block);
        },
        /*needs_sums=*/turn > 0);
  }

  void unproject(const Share& share, std::int64_t turn) const {
    const BackwardDirection& own = problem_.directions[share.direction];
    const std::int64_t step = step_at(turn, share.direction);
    stepper_.multiply(
        share, to_cells, turn,
        [&](std::int64_t sample) {
          return batch_.has(step, sample) ? own.grad_projected.row(step, sample) : nullptr;
        },
        [&](const PanelSums& block) { prefetch_cells(share.direction, step, block); },
        [&](const PanelSums& block) { finish_cells(share.direction, step, block); });
  }

  void prefetch_cells(int direction, std::int64_t step, const PanelSums& block) const {
    const BackwardDirection& own = problem_.directions[direction];
    const std::int64_t earlier = step + BackwardRecurrence::earlier(direction);
    for (const std::int64_t sample : std::span(block.samples, block.rows)) {
      for_each_line(block.panel, hidden_, [&](Units units, int) {
        if (batch_.has(earlier, sample))
          units.prefetch(batch_.saved_row(own.cells, earlier, sample));
        if (!problem_.projects && own.grad_y.data != nullptr)
          units.prefetch(own.grad_y.row(step, sample));
        for (int gate = 0; gate < gate_count; ++gate) {
          units.prefetch(batch_.saved_row(own.gates, step, sample) + (gate * hidden_));
          units.prefetch(own.grad_gates.row(step, sample) + (gate * hidden_));
        }
      });
    }
  }

  /// The sums are the gradient of the cells' output.
  void finish_cells(int direction, std::int64_t step, const PanelSums& block) const {
    for (int row = 0; row < block.rows; ++row) {
      for_each_line(block.panel, hidden_, [&](Units units, int column) {
        finish_line(direction, step, block.samples[row], units,
                    block.sums + (row * panel_columns) + column);
      });
    }
  }

  HWY_INLINE void finish_line(int direction, std::int64_t step, std::int64_t sample, Units units,
                              const float* grad_output) const {
    const BackwardDirection& own = problem_.directions[direction];
    const int back = BackwardRecurrence::earlier(direction);
    alignas(64) float gates[gate_count * line_units];
    alignas(64) Line cell;
    alignas(64) Line earlier_cell;
    alignas(64) Line grad_cell;
    alignas(64) Line output;
    const float* const saved_gates = batch_.saved_row(own.gates, step, sample);
    for (int gate = 0; gate < gate_count; ++gate)
      units.load(saved_gates + (gate * hidden_), gates + (gate * line_units));
    units.load(batch_.saved_row(own.cells, step, sample), cell);
    units.load(batch_.saved_row_or(own.cells, own.c0, step + back, sample), earlier_cell);
    units.load(batch_.row_or(grad_cells_[direction], own.grad_cn, step - back, sample), grad_cell);
    for (int i = 0; i < line_units; ++i) {
      const float squashed = numerics::tanh(cell[i]);
      output[i] = numerics::cell_output(gates[(3 * line_units) + i], squashed);
      const numerics::CellGradient gradient =
          numerics::cell_gradient(numerics::Gates::load(gates + i, line_units), earlier_cell[i],
                                  squashed, grad_output[i], grad_cell[i]);
      gradient.arguments.store(gates + i, line_units);
      grad_cell[i] = gradient.earlier_cell;
    }
    round_all(stepper_.replayed(), gates, gate_count * line_units);
    float* const terms = woven(direction, step, sample) + (gate_count * units.first);
    for (int i = 0; i < line_units; i += lanes) {
      const auto of = [&](int gate) { return hn::Load(tag, gates + (gate * line_units) + i); };
      hn::StoreInterleaved4(of(0), of(1), of(2), of(3), tag, terms + (gate_count * i));
    }
    for (int gate = 0; gate < gate_count; ++gate)
      units.store(gates + (gate * line_units), own.grad_gates.row(step, sample) + (gate * hidden_));
    units.store(grad_cell, grad_cells_[direction].row(step, sample));
    if (problem_.projects) units.store(output, own.unprojected.row(step, sample));
  }

  void reach_h0(const Share& share) const {
    const int direction = share.direction;
    stepper_.multiply(
        share, to_hidden, batch_.steps,
        [&](std::int64_t sample) {
          const std::int64_t first = problem_.first_step(sample, direction);
          return batch_.has(first, sample) ? woven(direction, first, sample) : nullptr;
        },
        [](const PanelSums&) {},
        [&](const PanelSums& block) {
          const std::int64_t left = block.panel * panel_columns;
          for (int row = 0; row < block.rows; ++row) {
            put_row(block.sums + (row * panel_columns),
                    {problem_.directions[direction].grad_h0.row(0, block.samples[row]) + left,
                     problem_.accumulates_h0},
                    std::min<std::int64_t>(panel_columns, problem_.width - left));
          }
        });
  }

  void end(int direction, std::int64_t sample) const {
    const BackwardDirection& own = problem_.directions[direction];
    if (batch_.length(sample) == 0) {
      put_row(own.grad_hn.row(0, sample), {own.grad_h0.row(0, sample), problem_.accumulates_h0},
              problem_.width);
    }
    put_row(batch_.row_or(grad_cells_[direction], own.grad_cn, 0, sample),
            {own.grad_c0.row(0, sample), problem_.accumulates_c0}, hidden_);
    clear_padding(batch_, sample, own.grad_gates, gate_count * hidden_);
    clear_padding(batch_, sample, own.unprojected, hidden_);
    clear_padding(batch_, sample, own.grad_projected, problem_.width);
  }

  const BackwardRecurrence& problem_;
  numerics::Batch batch_;
  std::int64_t hidden_;
  std::int64_t
      woven_pitch_;  ///< an odd number of cache lines, so that rows do not evict each other
  Stepper stepper_;
  float* woven_[2] = {};
  numerics::Sequence<float> grad_cells_[2];
};

void backward(const BackwardRecurrence& problem, DType replayed, core::Workspace workspace) {
  const Backward pass(problem, replayed, workspace);
  if (!workspace.sizing()) pass.run();
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(backward);

void recur_backward(const numerics::BackwardRecurrence& problem, DType replayed,
                    core::Workspace workspace) {
  DLOPS_DISPATCH(backward)(problem, replayed, workspace);
}

}  // namespace dlops::cpu
#endif
