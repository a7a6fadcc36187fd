#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "dlops/core/run.hpp"
#include "dlops/core/scalar.hpp"
#include "dlops/core/view.hpp"
#include "dlops/ops/random.hpp"

namespace dlops::inline v1 {

// In the shapes below, `hidden` is the size of a cell state, and `width` that of an output: the
// projection's size, or `hidden` without one. `cells` is the layers times the directions.

/// One layer in one direction, as in torch.nn.LSTM. The gates are in the order i, f, g, o.
struct LstmWeights {
  /// [4 * hidden, in] in the first layer, and [4 * hidden, directions * width] above it.
  ConstTensorView weight_ih{};
  ConstTensorView weight_hh{};  ///< [4 * hidden, width]
  ConstTensorView bias_ih{};    ///< optional, [4 * hidden]
  ConstTensorView bias_hh{};    ///< optional, [4 * hidden]
  ConstTensorView weight_hr{};  ///< the projection, [width, hidden]: in every layer or in none
};

/// Each is optional, and shaped as its weight.
struct LstmGradients {
  Gradient weight_ih{};
  Gradient weight_hh{};
  Gradient bias_ih{};
  Gradient bias_hh{};
  Gradient weight_hr{};
};

/// What a forward pass leaves for the backward pass, which only reads it.
struct LstmSaved {
  /// The format of every built-in Safe kernel, on every device.
  static constexpr std::string_view portable = "portable";

  /// Contiguous, with at least `saved_size` elements of f32. Its contents are opaque.
  TensorView memory{};
  /// The forward's kernel sets these two as it is launched. A backward kernel refuses a format that
  /// it cannot read, and sizes other than its own.
  std::string format{};
  Dims sizes{};
};

/// torch.nn.LSTM over a batch of sequences.
struct DLOPS_API LstmForward {
  static constexpr std::string_view name = "LstmForward";

  ConstTensorView x{};  ///< [steps, batch, in]
  /// Layer by layer, each forward direction before its reverse.
  std::span<const LstmWeights> weights{};
  TensorView y{};        ///< [steps, batch, directions * width]
  ConstTensorView h0{};  ///< [cells, batch, width]; zeros if absent
  ConstTensorView c0{};  ///< [cells, batch, hidden], always f32; zeros if absent
  /// Optional: the states after each sequence's last step. Unless the pass is saved, they may be
  /// `h0` and `c0` themselves.
  TensorView hn{};
  TensorView cn{};  ///< f32
  /// Optional, [batch], i32 or i64: from 0 to `steps`, in any order. Past its length a sequence's
  /// `x` is ignored and its `y` is zero.
  ConstTensorView lengths{};
  /// Null for inference.
  LstmSaved* saved = nullptr;
  bool bidirectional = false;
  /// Swaps the first two axes of `x`, `y` and their gradients.
  bool batch_first = false;
  /// On the output of each layer but the last, whether the pass is saved or not. Layer l draws the
  /// mask of a Dropout whose key has `key.layer + l`.
  Scalar dropout = 0.0;
  RandomKey key{};
  /// Where `x` starts in a larger batch or sequence, as in Dropout.
  Counter first_sample{};
  Counter first_step{};
  /// Optional, with `lengths`: a bound on their sum. The saved state then has room for that many
  /// steps, and none for the padding. It changes no result. Only a saved pass is held to it.
  std::optional<std::int64_t> max_total_length{};
};

/// The elements that `op.saved->memory` needs at least, and that serve every Safe kernel. Only
/// `x`'s shape, `weights`, the two flags and `max_total_length` count.
DLOPS_API std::int64_t saved_size(const LstmForward& op);

/// The same for any kernel that `run` may choose with these options: a Fast one may need more, and
/// is passed over without it. `op` must be valid, but for `saved`.
DLOPS_API std::int64_t saved_size(const Stream& stream, const LstmForward& op,
                                  const RunOptions& options = {});

/// The gradients of LstmForward. Each is optional.
struct DLOPS_API LstmBackward {
  static constexpr std::string_view name = "LstmBackward";

  /// The op that was run with `saved`. Its inputs, `y` and the numbers in its views must be as they
  /// were then; `hn` and `cn` are not used.
  LstmForward forward{};
  ConstTensorView grad_y{};   ///< zeros if absent; ignored past a sequence's length
  ConstTensorView grad_hn{};  ///< zeros if absent
  ConstTensorView grad_cn{};  ///< f32; zeros if absent
  Gradient grad_x{};
  /// Empty, or one for each of `forward.weights`.
  std::span<const LstmGradients> grad_weights{};
  Gradient grad_h0{};
  Gradient grad_c0{};  ///< f32
};

}  // namespace dlops::inline v1
