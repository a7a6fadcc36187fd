#pragma once

// Two of the three forms in which the embedding ops give a table's gradient. The third is a dense
// Gradient. A row is "touched" if an id other than `padding_idx` names it.

#include <cstdint>
#include <variant>

#include "dlops/core/scalar.hpp"
#include "dlops/core/view.hpp"

namespace dlops::inline v1 {

/// The touched rows alone. `capacity` is at least the number of ids or of the table's rows,
/// whichever is smaller. What lies past `count` is left as it was.
struct SparseGradient {
  std::int64_t table_rows = 0;
  TensorView rows{};    ///< [capacity], i32 or i64: ascending, each once
  TensorView values{};  ///< [capacity, width]
  TensorView count{};   ///< one i64
};

/// torch.optim.SGD without momentum.
struct RowSgd {
  Scalar learning_rate = 1e-3;
};

/// torch.optim.Adagrad.
struct RowAdagrad {
  TensorView sum{};  ///< shaped as the table; PyTorch's `initial_accumulator_value` at the start
  Scalar learning_rate = 1e-2;
  double lr_decay = 0;
  Scalar eps = 1e-10;
};

/// torch.optim.SparseAdam. The moments are shaped as the table, and start as zeros.
struct RowAdam {
  TensorView exp_avg{};
  TensorView exp_avg_sq{};
  Scalar learning_rate = 1e-3;
  Scalar beta1 = 0.9;
  Scalar beta2 = 0.999;
  Scalar eps = 1e-8;
};

/// An optimizer's step on the touched rows, with no gradient stored. It is taken if `weight` is
/// present. The fields that Sgd or SgdParameter has too mean what they do there.
struct RowUpdate {
  TensorView weight{};  ///< [rows, width]
  std::variant<RowSgd, RowAdagrad, RowAdam> optimizer{};
  /// One i64, 0 at the start: the steps taken, which the op advances. RowAdam and `lr_decay` need
  /// it.
  TensorView step{};
  bool maximize = false;
  Scalar loss_scale = 1.0;
  bool skip_nonfinite = false;
  TensorView skipped{};
  TensorView master_weight{};
};

}  // namespace dlops::inline v1
