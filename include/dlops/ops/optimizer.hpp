#pragma once

#include <span>
#include <string_view>

#include "dlops/core/scalar.hpp"
#include "dlops/core/view.hpp"

namespace dlops::inline v1 {

// A weight and its gradient may each be f32, f16 or bf16. An optimizer's state is always f32.

/// Its views all have one shape, as in the other optimizers' parameters.
struct SgdParameter {
  TensorView weight{};
  ConstTensorView gradient{};
  /// Zeros at the start. Needed unless `momentum` is the number 0.
  TensorView momentum_buffer{};
  /// Optional, for a weight in f16 or bf16: its value in f32. The step is taken on this, so that
  /// small ones add up, and `weight` gets the result, rounded.
  TensorView master_weight{};
};

/// One step of torch.optim.SGD over any number of tensors.
struct DLOPS_API Sgd {
  static constexpr std::string_view name = "Sgd";

  std::span<const SgdParameter> parameters{};
  /// One i64, 0 at the start: the steps taken, which the op advances. Optional, but `dampening`
  /// needs it, because the first step is not dampened.
  TensorView step{};
  Scalar learning_rate = 1e-3;
  Scalar momentum = 0.0;
  Scalar weight_decay = 0.0;
  double dampening = 0;
  bool nesterov = false;
  bool maximize = false;
  /// The gradients are divided by this as they are read.
  Scalar loss_scale = 1.0;
  /// Change nothing, `step` included, if any gradient holds an infinity or a NaN.
  bool skip_nonfinite = false;
  /// Optional, one i32: set to 1 if the step was skipped, and to 0 if it was taken.
  TensorView skipped{};
};

/// The moments start as zeros.
struct AdamWParameter {
  TensorView weight{};
  ConstTensorView gradient{};
  TensorView exp_avg{};
  TensorView exp_avg_sq{};
  /// Optional. If present, this parameter uses AMSGrad.
  TensorView max_exp_avg_sq{};
  TensorView master_weight{};  ///< as in SgdParameter
};

/// One step of torch.optim.AdamW over any number of tensors. The fields that Sgd has too mean
/// what they do there.
struct DLOPS_API AdamW {
  static constexpr std::string_view name = "AdamW";

  std::span<const AdamWParameter> parameters{};
  /// One i64, 0 at the start: the steps taken, which the op advances.
  TensorView step{};
  Scalar learning_rate = 1e-3;
  Scalar beta1 = 0.9;
  Scalar beta2 = 0.999;
  Scalar eps = 1e-8;
  Scalar weight_decay = 1e-2;
  bool maximize = false;
  Scalar loss_scale = 1.0;
  bool skip_nonfinite = false;
  TensorView skipped{};
};

struct AdagradParameter {
  TensorView weight{};
  ConstTensorView gradient{};
  TensorView sum{};            ///< PyTorch's `initial_accumulator_value` at the start
  TensorView master_weight{};  ///< as in SgdParameter
};

/// One step of torch.optim.Adagrad over any number of tensors. The fields that Sgd has too mean
/// what they do there.
struct DLOPS_API Adagrad {
  static constexpr std::string_view name = "Adagrad";

  std::span<const AdagradParameter> parameters{};
  /// One i64, 0 at the start: the steps taken, which the op advances. Only `lr_decay` needs it.
  TensorView step{};
  Scalar learning_rate = 1e-2;
  double lr_decay = 0;
  Scalar eps = 1e-10;
  Scalar weight_decay = 0.0;
  bool maximize = false;
  Scalar loss_scale = 1.0;
  bool skip_nonfinite = false;
  TensorView skipped{};
};

}  // namespace dlops::inline v1
