#pragma once

// One unit of an LSTM in one step, in both directions of differentiation.

#include "numerics/elementary.hpp"

namespace dlops::numerics {

/// A recurrent product is a tree over FMA chains this long, which a GPU thread can hold in
/// registers.
inline constexpr int recurrent_chain_terms = 64;
inline constexpr int gate_count = 4;

/// As `flush`, but higher: these values are next multiplied by weights, step after step.
DLOPS_SHARED float fade(float x) { return abs(x) < 0x1p-100F ? 0.0F : x; }

struct Gates {
  float input, forget, candidate, output;

  /// One unit's, which lie `pitch` apart.
  static DLOPS_SHARED Gates load(const float* from, std::int64_t pitch) {
    return {from[0], from[pitch], from[2 * pitch], from[3 * pitch]};
  }
  DLOPS_SHARED void store(float* to, std::int64_t pitch) const {
    to[0] = input;
    to[pitch] = forget;
    to[2 * pitch] = candidate;
    to[3 * pitch] = output;
  }
};

DLOPS_SHARED float gate_argument(float from_input, float from_state, float bias) {
  return from_input + (from_state + bias);
}

DLOPS_SHARED Gates activated(Gates z) {
  return {fade(sigmoid(z.input)), fade(sigmoid(z.forget)), fade(tanh(z.candidate)),
          fade(sigmoid(z.output))};
}

DLOPS_SHARED Gates gates_of(Gates from_input, Gates from_state, Gates bias) {
  return activated({gate_argument(from_input.input, from_state.input, bias.input),
                    gate_argument(from_input.forget, from_state.forget, bias.forget),
                    gate_argument(from_input.candidate, from_state.candidate, bias.candidate),
                    gate_argument(from_input.output, from_state.output, bias.output)});
}

DLOPS_SHARED float next_cell(Gates gates, float cell) {
  return fade(fma(gates.forget, cell, gates.input * gates.candidate));
}

DLOPS_SHARED float cell_output(float output_gate, float squashed_cell) {
  return fade(output_gate * squashed_cell);
}

/// The gradient of a step's output: from above, and from the step after it.
DLOPS_SHARED float output_gradient(float grad_y, float from_later) {
  return fade(grad_y + from_later);
}

struct CellGradient {
  Gates arguments;
  float earlier_cell;
};

/// `squashed` is the tanh of this step's cell, and `grad_cell` what later steps gave that cell.
DLOPS_SHARED CellGradient cell_gradient(Gates gates, float earlier_cell, float squashed,
                                        float grad_output, float grad_cell) {
  const auto [i, f, g, o] = gates;
  const float total = fma(grad_output * o, fma(-squashed, squashed, 1.0F), grad_cell);
  return {{fade((total * g) * (i * (1.0F - i))), fade((total * earlier_cell) * (f * (1.0F - f))),
           fade((total * i) * fma(-g, g, 1.0F)), fade((grad_output * squashed) * (o * (1.0F - o)))},
          fade(total * f)};
}

}  // namespace dlops::numerics
