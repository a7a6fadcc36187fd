#include "cuda/any_float.cuh"
#include "cuda/lstm/lstm.hpp"
#include "cuda/lstm/stepwise/product.cuh"

namespace dlops::cuda::lstm::stepwise {

namespace {

using numerics::ForwardDirection;
using numerics::ForwardRecurrence;
using numerics::Gates;

/// The terms of `recurrent` are each row's output so far, and `cells` its cell state.
struct Walk {
  ForwardRecurrence problem;
  StepProduct recurrent, projection;
  float* cells;
  Slab slab;
  std::int64_t turn;

  [[nodiscard]] __device__ const ForwardDirection& own(std::int64_t row) const {
    return problem.directions[slab.direction_of(row)];
  }
  [[nodiscard]] __device__ std::int64_t step_of(std::int64_t row) const {
    return problem.step_at(turn, slab.direction_of(row));
  }
  [[nodiscard]] __device__ float& cell_of(std::int64_t row, std::int64_t unit) const {
    return cells[(row * problem.hidden) + unit];
  }

  __device__ void put_output(std::int64_t row, std::int64_t column, bool is_real,
                             float output) const {
    output = rounded(problem.output_dtype, output);
    if (is_real) recurrent.terms_of(row)[column] = output;
    own(row).y.row(step_of(row), slab.sample_of(row))[column] = is_real ? output : 0.0F;
  }
};

struct Begin : Walk {
  __device__ void operator()(std::int64_t row, std::int64_t column) const {
    const std::int64_t sample = slab.sample_of(row);
    if (column < recurrent.row_terms()) {
      recurrent.terms_of(row)[column] =
          column < problem.width ? element_or_zero(own(row).h0.row(0, sample), column) : 0.0F;
    }
    if (column < projection.row_terms()) projection.terms_of(row)[column] = 0;
    if (column < problem.hidden)
      cell_of(row, column) = element_or_zero(own(row).c0.row(0, sample), column);
  }
};

struct Advance : Walk {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t unit) const {
    const std::int64_t step = step_of(row);
    const std::int64_t sample = slab.sample_of(row);
    const numerics::Matrix<const float>& biases = own(row).bias_hh;
    const Gates from_input =
        Gates::load(own(row).from_input.at(step, sample) + unit, problem.hidden);
    const Gates bias = biases.data == nullptr
                           ? Gates{}
                           : Gates::load(&biases(0, unit), problem.hidden * biases.column_stride);
    const float earlier_cell = cell_of(row, unit);
    const bool is_real = problem.batch.has(step, sample);
    const Gates gates = numerics::gates_of(
        from_input, gates_in(recurrent.sums<gate_count>(row, gate_count * unit)), bias);
    const float cell = numerics::next_cell(gates, earlier_cell);
    const float output = numerics::cell_output(gates.output, numerics::tanh(cell));

    if (is_real) cell_of(row, unit) = cell;
    if (problem.projects) {
      projection.terms_of(row)[unit] = output;
    } else {
      put_output(row, unit, is_real, output);
    }
    problem.save(own(row), step, sample, unit, is_real, gates, cell);
  }
};

struct Project : Walk {
  __device__ __forceinline__ void operator()(std::int64_t row, std::int64_t column) const {
    put_output(row, column, problem.batch.has(step_of(row), slab.sample_of(row)),
               projection.sums<1>(row, column).at[0]);
  }
};

struct End : Walk {
  __device__ void operator()(std::int64_t row, std::int64_t column) const {
    float* const hn = own(row).hn.row(0, slab.sample_of(row));
    float* const cn = own(row).cn.row(0, slab.sample_of(row));
    if (hn != nullptr && column < problem.width) hn[column] = recurrent.terms_of(row)[column];
    if (cn != nullptr && column < problem.hidden) cn[column] = cell_of(row, column);
  }
};

}  // namespace

void forward(const ForwardRecurrence& problem, core::Workspace workspace) {
  const Slab first_slab(problem, 0);
  Walk walk{problem,
            {problem, 0, workspace},
            {problem, 1, workspace},
            workspace.take<float>(first_slab.rows() * problem.hidden),
            first_slab,
            0};
  for_each_slab<Begin, End>(walk, workspace, [&](const CudaStream& stream, std::int64_t rows) {
    for (walk.turn = 0; walk.turn < problem.batch.steps; ++walk.turn) {
      walk.recurrent.launch(stream, walk.slab);
      for_each_element(stream, rows, problem.hidden, Advance{walk});
      if (!problem.projects) continue;
      walk.projection.launch(stream, walk.slab);
      for_each_element(stream, rows, problem.width, Project{walk});
    }
  });
}

}  // namespace dlops::cuda::lstm::stepwise
