#include "cuda/lstm/lstm.hpp"
#include "cuda/lstm/stepwise/product.cuh"

namespace dlops::cuda::lstm::stepwise {

namespace {

using numerics::BackwardDirection;
using numerics::BackwardRecurrence;
using numerics::Gates;

struct BackWalk {
  BackwardRecurrence problem;
  StepProduct recurrent, projection;
  /// Each row's, from the later steps.
  float* grad_outputs;
  float* grad_cells;
  Slab slab;
  std::int64_t turn;  ///< the forward's

  [[nodiscard]] __device__ const BackwardDirection& own(std::int64_t row) const {
    return problem.directions[slab.direction_of(row)];
  }
  [[nodiscard]] __device__ std::int64_t step_of(std::int64_t row, int later = 0) const {
    return problem.step_at(turn + later, slab.direction_of(row));
  }
  [[nodiscard]] __device__ float& grad_output_of(std::int64_t row, std::int64_t column) const {
    return grad_outputs[(row * problem.width) + column];
  }
  [[nodiscard]] __device__ float& grad_cell_of(std::int64_t row, std::int64_t unit) const {
    return grad_cells[(row * problem.hidden) + unit];
  }

  /// Takes in the product of the turn before, if the row had that step.
  [[nodiscard]] __device__ __forceinline__ float from_later(std::int64_t row,
                                                            std::int64_t column) const {
    float& carried = grad_output_of(row, column);
    if (!problem.batch.has(step_of(row, 1), slab.sample_of(row))) return carried;
    return carried = recurrent.sums<1>(row, column).at[0];
  }

  /// `grad_output()` gives the gradient of the unit's output, once the other loads are under way.
  template <class GradOutput>
  __device__ __forceinline__ void finish_unit(std::int64_t row, std::int64_t unit,
                                              const GradOutput& grad_output) const {
    const BackwardDirection& arrays = own(row);
    const std::int64_t step = step_of(row);
    const std::int64_t sample = slab.sample_of(row);
    const bool is_real = problem.batch.has(step, sample);
    const std::int64_t place = problem.batch.start(sample) + step;
    const Gates gates =
        is_real ? Gates::load(arrays.gates.at(place, sample) + unit, problem.hidden) : Gates{};
    const float cell = is_real ? arrays.cells.at(place, sample)[unit] : 0.0F;
    const float earlier_cell = element_or_zero(
        problem.batch.saved_row_or(arrays.cells, arrays.c0, step_of(row, -1), sample), unit);
    const float grad_cell = grad_cell_of(row, unit);
    const float from_above = grad_output();
    const float squashed = numerics::tanh(cell);
    const auto found =
        numerics::cell_gradient(gates, earlier_cell, squashed, from_above, grad_cell);

    const Gates arguments = is_real ? found.arguments : Gates{};
    store(recurrent.terms_of(row) + (gate_count * unit), quad_of(arguments));
    if (problem.factors == DType::f32) {
      arguments.store(arrays.grad_gates.at(step, sample) + unit, problem.hidden);
    } else {
      store_gates(arrays.narrow_grad_gates.at(step, sample) + unit, problem.hidden,
                  narrow_gates(problem.factors == DType::f16, arguments));
    }
    if (is_real) grad_cell_of(row, unit) = found.earlier_cell;
    if (!problem.projects) return;
    arrays.unprojected.row(step, sample)[unit] =
        is_real ? numerics::cell_output(gates.output, squashed) : 0.0F;
  }
};

struct BeginBack : BackWalk {
  __device__ void operator()(std::int64_t row, std::int64_t column) const {
    const std::int64_t sample = slab.sample_of(row);
    if (column < recurrent.row_terms()) recurrent.terms_of(row)[column] = 0;
    if (column < projection.row_terms()) projection.terms_of(row)[column] = 0;
    if (column < problem.width)
      grad_output_of(row, column) = element_or_zero(own(row).grad_hn.row(0, sample), column);
    if (column < problem.hidden)
      grad_cell_of(row, column) = element_or_zero(own(row).grad_cn.row(0, sample), column);
  }
};

struct Retreat : BackWalk {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t column) const {
    const std::int64_t step = step_of(row);
    const std::int64_t sample = slab.sample_of(row);
    const auto gradient = [&] {
      const float grad_y = element_or_zero(own(row).grad_y.row(step, sample), column);
      const float value = numerics::output_gradient(grad_y, from_later(row, column));
      return problem.batch.has(step, sample) ? value : 0.0F;
    };
    if (problem.projects) {
      own(row).grad_projected.row(step, sample)[column] = projection.terms_of(row)[column] =
          gradient();
    } else {
      finish_unit(row, column, gradient);
    }
  }
};

struct Unproject : BackWalk {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t unit) const {
    finish_unit(row, unit, [&] { return projection.sums<1>(row, unit).at[0]; });
  }
};

/// At turn -1.
struct EndBack : BackWalk {
  __device__ void operator()(std::int64_t row, std::int64_t column) const {
    const std::int64_t sample = slab.sample_of(row);
    const numerics::GradientSink h0{own(row).grad_h0.row(0, sample), problem.accumulates_h0};
    const numerics::GradientSink c0{own(row).grad_c0.row(0, sample), problem.accumulates_c0};
    if (h0.data != nullptr && column < problem.width) h0.put(column, from_later(row, column));
    if (c0.data != nullptr && column < problem.hidden) c0.put(column, grad_cell_of(row, column));
  }
};

}  // namespace

void backward(const BackwardRecurrence& problem, core::Workspace workspace) {
  const Slab first_slab(problem, 0);
  BackWalk walk{problem,
                {problem, 0, workspace},
                {problem, 1, workspace},
                workspace.take<float>(first_slab.rows() * problem.width),
                workspace.take<float>(first_slab.rows() * problem.hidden),
                first_slab,
                0};
  for_each_slab<BeginBack, EndBack>(
      walk, workspace, [&](const CudaStream& stream, std::int64_t rows) {
        for (walk.turn = problem.batch.steps - 1; walk.turn >= 0; --walk.turn) {
          for_each_element(stream, rows, problem.width, Retreat{walk});
          if (problem.projects) {
            walk.projection.launch(stream, walk.slab);
            for_each_element(stream, rows, problem.hidden, Unproject{walk});
          }
          walk.recurrent.launch(stream, walk.slab);
        }
      });
}

}  // namespace dlops::cuda::lstm::stepwise
