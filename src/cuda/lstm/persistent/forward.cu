// A steward receives its samples' whole outputs, which are the terms of the product. A lane then
// folds the chains of one unit's gates, computes that unit, and posts its output to all. Where a
// block has few units, a warp takes a stack of several samples at once.

#include "cuda/any_float.cuh"
#include "cuda/lstm/lstm.hpp"
#include "cuda/lstm/persistent/walk.cuh"

namespace dlops::cuda::lstm::persistent {

namespace {

using numerics::Gates;

class Forward {
 public:
  using Problem = numerics::ForwardRecurrence;
  /// Of a stack, by lane.
  struct Notes {
    float from_input[2][gate_count][steward_lanes];  ///< for even and odd turns
    float output[steward_lanes], cell[steward_lanes];
  };

  __device__ Forward(const Problem& problem, int direction, const WeightCut& cut,
                     const Desk<Notes>& desk, const Mailbox& mailbox)
      : problem_(problem),
        own_(problem.directions[direction]),
        cut_(cut),
        desk_(desk),
        mailbox_(mailbox),
        direction_(direction),
        hidden_(static_cast<int>(problem.hidden)) {
    const int units = cut.columns / gate_count;
    stack_ = steward_lanes / units;
    column_ = gate_count * (own_lane() % units);
    unit_ = (static_cast<int>(blockIdx.x) * units) + (own_lane() % units);
    if (own_lane() / units >= stack_ || unit_ >= problem.hidden) return;
    first_row_ = own_lane() / units;
    if (own_.bias_hh.data != nullptr)
      bias_ = Gates::load(&own_.bias_hh(0, unit_), problem.hidden * own_.bias_hh.column_stride);
  }

  __device__ __forceinline__ void walk(const Party& party) {
    const std::int64_t steps = problem_.batch.steps;
    if (steps > 0) mailbox_.start_round();
    for_each_row(party, [&](int row, Notes& notes) {
      notes.cell[own_lane()] = element_or_zero(own_.c0.row(0, party.first + row), unit_);
      notes.output[own_lane()] = element_or_zero(own_.h0.row(0, party.first + row), unit_);
      if (steps > 0) post(row, notes.output[own_lane()]);
    });
    const int onward = -Problem::earlier(direction_);
    std::int64_t step = problem_.step_at(0, direction_);
    const auto start_of = [&](const auto& rows) {
      return Cursor(rows, step, party.first + first_row_, unit_, onward, stack_);
    };
    Places places{start_of(own_.gates), start_of(own_.cells), start_of(own_.y)};
    Cursor coming = start_of(own_.from_input);
    if (steps > 0) fetch(party, coming, 0);
    close_copy_group();

    int parity = 0;
    for (std::int64_t left = steps; left > 0; --left, step += onward, parity ^= 1) {
      const bool goes_on = left > 1;
      receive_terms(party.size * cut_.chains);
      desk_.terms_ready.signal();
      coming.next_turn();
      if (goes_on) fetch(party, coming, parity ^ 1);
      close_copy_group();
      await_own_copy_groups<1>();
      const unsigned real = party.having(step);
      if (goes_on) mailbox_.start_round();
      Places own = places;
      for (Cursor<float>* each : {&places.gates, &places.cells, &places.y}) each->next_turn();
      desk_.await_sums();
      for_each_row(party, [&](int row, Notes& notes) {
        advance(row, notes, parity, has_bit(real, row), goes_on, own, party.first + row);
        for (Cursor<float>* each : {&own.gates, &own.cells, &own.y}) each->next_row();
      });
    }
    for_each_row(party, [&](int row, const Notes& notes) {
      const int sample = party.first + row;
      if (own_.hn.data != nullptr) own_.hn.row(0, sample)[unit_] = notes.output[own_lane()];
      if (own_.cn.data != nullptr) own_.cn.row(0, sample)[unit_] = notes.cell[own_lane()];
    });
  }

 private:
  struct Places {
    Cursor<float> gates, cells, y;
  };

  /// Calls `body` for the samples in which this lane has a unit.
  template <class Body>
  __device__ __forceinline__ void for_each_row(const Party& party, const Body& body) const {
    Notes* notes = desk_.notes;
#pragma unroll 1
    for (int row = first_row_; row < party.size; row += stack_) body(row, *notes++);
    __syncwarp();
  }

  __device__ __forceinline__ void post(int row, float output) const {
    mailbox_.post((row * cut_.chains * line_letters) + unit_, output);
  }

  __device__ __forceinline__ void fetch(const Party& party, Cursor<const float> from,
                                        int parity) const {
    for_each_row(party, [&](int /*row*/, Notes& notes) {
#pragma unroll
      for (int gate = 0; gate < gate_count; ++gate) {
        start_copy<1>(address_of(&notes.from_input[parity][gate][own_lane()]),
                      from.at + (gate * hidden_), true);
      }
      from.next_row();
    });
  }

  __device__ __forceinline__ void receive_terms(int lines) const {
    with_leaves_for(lines, [&](auto batch) {
#pragma unroll 1
      for (int first = 0; first < lines; first += batch) {
        Floats<2> values[batch];
        mailbox_.receive(first, lines - first, values);
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          if (i < lines - first)
            store(desk_.terms + ((first + i) * chain_pitch) + (2 * own_lane()), values[i]);
        }
      }
    });
  }

  __device__ __forceinline__ void advance(int row, Notes& notes, int parity, bool is_real,
                                          bool goes_on, const Places& places, int sample) const {
    const Gates from_input = Gates::load(&notes.from_input[parity][0][own_lane()], steward_lanes);
    const float earlier_output = notes.output[own_lane()];
    const float earlier_cell = notes.cell[own_lane()];
    const Floats<gate_count> from_state = fold<gate_count>(
        desk_.sums + (row * Weights::sample_sums) + column_, cut_.columns, cut_.chains);
    const Gates gates = numerics::gates_of(from_input, gates_in(from_state), bias_);
    const float cell = numerics::next_cell(gates, earlier_cell);
    float output = numerics::cell_output(gates.output, numerics::tanh(cell));
    if (problem_.output_dtype != DType::f32) output = rounded(problem_.output_dtype, output);
    if (goes_on) post(row, is_real ? output : earlier_output);

    if (is_real) {
      notes.output[own_lane()] = output;
      notes.cell[own_lane()] = cell;
    }
    *places.y.at = is_real ? output : 0.0F;
    if (!problem_.saves_step(is_real)) return;
    const std::int64_t earlier_cells = problem_.batch.start(sample) * hidden_;
    places.cells.at[earlier_cells] = is_real ? cell : 0.0F;
    (is_real ? gates : Gates{}).store(places.gates.at + (gate_count * earlier_cells), hidden_);
  }

  const Problem& problem_;
  const numerics::ForwardDirection& own_;
  const WeightCut& cut_;
  Desk<Notes> desk_;
  Mailbox mailbox_;
  int direction_, hidden_;
  int stack_, column_, unit_;
  int first_row_ = steward_lanes;  ///< past any party for a lane without a unit
  Gates bias_{};
};

}  // namespace

void forward(const numerics::ForwardRecurrence& problem, core::Workspace workspace) {
  if (!try_walk<Forward>(problem, forward_cut(problem.hidden), static_cast<int>(problem.hidden),
                         workspace))
    stepwise::forward(problem, workspace);
}

}  // namespace dlops::cuda::lstm::persistent
