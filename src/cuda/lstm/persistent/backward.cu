// A band's gates are four neighbouring chains, and so a subtree of each column's sum. A steward
// posts that subtree for its block's columns. A lane folds every band's subtree for two units, and
// computes their gradients, which are its block's next terms. All blocks of a band do so alike,
// which spares them a second exchange; they share the storing.

#include "cuda/lstm/lstm.hpp"
#include "cuda/lstm/persistent/walk.cuh"

namespace dlops::cuda::lstm::persistent {

namespace {

constexpr int lane_units = band_units / steward_lanes;

class Backward {
 public:
  using Problem = numerics::BackwardRecurrence;
  /// Of a sample, by the band's unit.
  struct Notes {
    float gates[gate_count][band_units];
    float cell[band_units], earlier_cell[band_units], grad_y[band_units];
    float grad_output[band_units], grad_cell[band_units];  ///< from the later steps
  };

  __device__ Backward(const Problem& problem, int direction, const WeightCut& cut,
                      const Desk<Notes>& desk, const Mailbox& mailbox)
      : problem_(problem),
        own_(problem.directions[direction]),
        desk_(desk),
        mailbox_(mailbox),
        direction_(direction),
        bands_(cut.groups),
        band_(static_cast<int>(blockIdx.x) % bands_),
        tiles_(cut.tiles),
        tile_(static_cast<int>(blockIdx.x) / bands_),
        hidden_(static_cast<int>(problem.hidden)),
        units_(hidden_ - (band_ * band_units)) {}

  __device__ __forceinline__ void walk(const Party& party) {
    for_each_unit(party, [&](int row, int place, int unit) {
      Notes& notes = desk_.notes[row];
      notes.grad_output[place] = element_or_zero(own_.grad_hn.row(0, party.first + row), unit);
      notes.grad_cell[place] = element_or_zero(own_.grad_cn.row(0, party.first + row), unit);
    });
    const std::int64_t steps = problem_.batch.steps;
    const int back = Problem::earlier(direction_);
    std::int64_t step = problem_.step_at(steps - 1, direction_);
    const int unit = (band_ * band_units) + own_lane();
    const auto start_of = [&](const numerics::Sequence<const float>& rows) {
      return Cursor(rows, step, party.first, unit, back, 1);
    };
    Sources coming{start_of(own_.gates), start_of(own_.cells), start_of(own_.grad_y),
                   Cursor(own_.c0, 0, party.first, unit, 0, 1)};
    Cursor grad_gates(own_.grad_gates, step, party.first + tile_, unit, back, tiles_);
    if (steps > 0) fetch(party, coming, step, back);

    unsigned later_real = 0;
    // The last turn only receives.
    for (std::int64_t left = steps;; --left, step += back) {
      const unsigned real = party.having(step);
      await_own_copy_groups<0>();
      __syncwarp();
#pragma unroll 1
      for (int row = 0; row < party.size; ++row)
        retreat(row, left < steps, has_bit(later_real, row), has_bit(real, row));
      if (left == 0) break;
      desk_.terms_ready.signal();
      for (Cursor<const float>* each : {&coming.gates, &coming.cells, &coming.grad_y})
        each->next_turn();
      if (left > 1) fetch(party, coming, step + back, back);
      keep_terms(party, grad_gates);
      grad_gates.next_turn();
      mailbox_.start_round();
      desk_.await_sums();
      post(party);
      later_real = real;
    }
    __syncwarp();
    if (tile_ == 0) keep_state(party);
  }

 private:
  struct Sources {
    Cursor<const float> gates, cells, grad_y, c0;
  };

  /// Neighbouring lanes get neighbouring units, as suits global memory.
  template <class Body>
  __device__ __forceinline__ void for_each_unit(const Party& party, const Body& body) const {
#pragma unroll 1
    for (int row = 0; row < party.size; ++row) {
#pragma unroll
      for (int i = 0; i < lane_units; ++i) {
        const int place = own_lane() + (i * steward_lanes);
        if (place < units_) body(row, place, (band_ * band_units) + place);
      }
    }
  }

  [[nodiscard]] __device__ int line_of(int row, int to_band, int from_band) const {
    return (((row * bands_) + to_band) * bands_) + from_band;
  }
  [[nodiscard]] __device__ float* terms_of(int row, int place) const {
    const int term = gate_count * place;
    return desk_.terms + (((row * gate_count) + (term / chain_terms)) * chain_pitch) +
           (term % chain_terms);
  }

  __device__ __forceinline__ void fetch(const Party& party, Sources from, std::int64_t step,
                                        int back) const {
    const unsigned real = party.having(step);
    const unsigned has_earlier = party.having(step + back);
    const auto copy = [&](float* to, const float* source, bool exists) {
#pragma unroll
      for (int i = 0; i < band_units; i += steward_lanes)
        start_copy<1>(address_of(to + own_lane() + i), source + i,
                      exists && own_lane() + i < units_);
    };
#pragma unroll 1
    for (int row = 0; row < party.size; ++row) {
      Notes& notes = desk_.notes[row];
      const std::int64_t earlier_cells = problem_.batch.start(party.first + row) * hidden_;
      const float* const gates = from.gates.at + (gate_count * earlier_cells);
      const float* const cell = from.cells.at + earlier_cells;
#pragma unroll
      for (int gate = 0; gate < gate_count; ++gate)
        copy(notes.gates[gate], gates + (gate * hidden_), has_bit(real, row));
      copy(notes.cell, cell, has_bit(real, row));
      copy(notes.earlier_cell,
           has_bit(has_earlier, row) ? cell + from.cells.turn_stride : from.c0.at,
           has_bit(has_earlier, row) || own_.c0.data != nullptr);
      copy(notes.grad_y, from.grad_y.at, own_.grad_y.data != nullptr);
      for (Cursor<const float>* each : {&from.gates, &from.cells, &from.grad_y, &from.c0})
        each->next_row();
    }
    close_copy_group();
  }

  __device__ __forceinline__ void retreat(int row, bool has_letters, bool later_is_real,
                                          bool is_real) const {
    Notes& notes = desk_.notes[row];
    const int place = lane_units * own_lane();
    const auto noted = [&](const float* array) { return load<lane_units>(array + place); };
    const Floats<lane_units> gates[] = {noted(notes.gates[0]), noted(notes.gates[1]),
                                        noted(notes.gates[2]), noted(notes.gates[3])};
    const Floats<lane_units> earlier_cell = noted(notes.earlier_cell);
    const Floats<lane_units> grad_y = noted(notes.grad_y);
    Floats<lane_units> grad_output = noted(notes.grad_output);
    Floats<lane_units> grad_cell = noted(notes.grad_cell);
    Floats<lane_units> squashed = noted(notes.cell);
#pragma unroll
    for (float& value : squashed.at) value = numerics::tanh(value);

    if (has_letters) {
      const Floats<lane_units> sums = with_leaves_for(bands_, [&](auto leaves) {
        Floats<lane_units> subtrees[leaves];
        mailbox_.receive(line_of(row, band_, 0), bands_, subtrees);
        return tree_of<leaves>([&](int band) { return subtrees[band]; });
      });
      if (later_is_real) grad_output = sums + Floats<lane_units>{};
    }
#pragma unroll
    for (int i = 0; i < lane_units; ++i) {
      const auto [arguments, earlier] = numerics::cell_gradient(
          {gates[0].at[i], gates[1].at[i], gates[2].at[i], gates[3].at[i]}, earlier_cell.at[i],
          squashed.at[i], numerics::output_gradient(grad_y.at[i], grad_output.at[i]),
          grad_cell.at[i]);
      store(terms_of(row, place + i),
            is_real && place + i < units_ ? quad_of(arguments) : Floats<gate_count>{});
      grad_cell.at[i] = earlier;
    }
    store(notes.grad_output + place, grad_output);
    if (is_real) store(notes.grad_cell + place, grad_cell);
  }

  __device__ __forceinline__ void post(const Party& party) const {
#pragma unroll 1
    for (int row = 0; row < party.size; ++row) {
      const float* const sums = desk_.sums + (row * Weights::sample_sums) + (2 * own_lane());
      Floats<2> subtrees[thread_columns];
#pragma unroll
      for (int i = 0; i < thread_columns; ++i) {
        subtrees[i] = tree_of<gate_count>([&](int chain) {
          return load<2>(sums + (((chain * thread_columns) + i) * band_units));
        });
      }
#pragma unroll
      for (int i = 0; i < thread_columns; ++i) {
        const int to_band = (tile_ * thread_columns) + i;
        if (to_band < bands_)
          mailbox_.post((line_of(row, to_band, band_) * line_letters) + (2 * own_lane()),
                        subtrees[i]);
      }
    }
  }

  __device__ __forceinline__ void keep_terms(const Party& party, Cursor<float> to) const {
#pragma unroll 1
    for (int row = tile_; row < party.size; row += tiles_, to.next_row()) {
#pragma unroll
      for (int i = 0; i < band_units; i += steward_lanes) {
        const Floats<gate_count> terms = load<gate_count>(terms_of(row, own_lane() + i));
        if (own_lane() + i < units_) gates_in(terms).store(to.at + i, hidden_);
      }
    }
  }

  __device__ __forceinline__ void keep_state(const Party& party) const {
    for_each_unit(party, [&](int row, int place, int unit) {
      problem_.put_state_gradients(own_, party.first + row, unit,
                                   desk_.notes[row].grad_output[place],
                                   desk_.notes[row].grad_cell[place]);
    });
  }

  const Problem& problem_;
  const numerics::BackwardDirection& own_;
  Desk<Notes> desk_;
  Mailbox mailbox_;
  int direction_;
  int bands_, band_;
  int tiles_, tile_;
  int hidden_;
  int units_;  ///< from the band's first on
};

}  // namespace

void backward(const numerics::BackwardRecurrence& problem, core::Workspace workspace) {
  const int bands = bands_of(problem.hidden);
  if (!try_walk<Backward>(problem, backward_cut(problem.hidden), bands * bands * line_letters,
                          workspace))
    stepwise::backward(problem, workspace);
}

}  // namespace dlops::cuda::lstm::persistent
