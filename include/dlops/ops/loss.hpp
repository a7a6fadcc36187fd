#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "dlops/core/scalar.hpp"
#include "dlops/core/view.hpp"

namespace dlops::inline v1 {

enum class Reduction : std::uint8_t { none, sum, mean };

/// torch.nn.CrossEntropyLoss and its gradients in one call. Every output is optional.
///
/// A class index outside [0, C) raises an IndexError (see Stream::check) and counts as ignored.
struct DLOPS_API CrossEntropy {
  static constexpr std::string_view name = "CrossEntropy";

  ConstTensorView logits{};  ///< [C], [N, C] or [N, C, d1, ...]
  /// i32 or i64 classes, shaped as `logits` without C; or probabilities, shaped as `logits`.
  ConstTensorView target{};
  /// One element; with Reduction::none, shaped as `logits` without C.
  TensorView loss{};
  Gradient grad_logits{};
  Reduction reduction = Reduction::mean;
  ConstTensorView class_weight{};  ///< optional, [C]
  std::int64_t ignore_index = -100;
  double label_smoothing = 0;
  /// With Reduction::mean: divide the sum by this, such as the size of a whole sharded batch.
  std::optional<Scalar> divisor{};
  /// Multiplies the gradients, not the loss.
  Scalar loss_scale = 1.0;
  ConstTensorView grad_loss{};  ///< optional, shaped as `loss`: its gradient, ones if absent
  Gradient grad_target{};       ///< for probability targets
};

/// torch.nn.MSELoss and its gradients in one call. Every output is optional, and the options
/// mean what they do in CrossEntropy.
struct DLOPS_API MseLoss {
  static constexpr std::string_view name = "MseLoss";

  ConstTensorView input{};
  ConstTensorView target{};  ///< shaped as `input`
  TensorView loss{};         ///< one element; with Reduction::none, shaped as `input`
  Gradient grad_input{};
  Reduction reduction = Reduction::mean;
  std::optional<Scalar> divisor{};
  Scalar loss_scale = 1.0;
  ConstTensorView grad_loss{};
  Gradient grad_target{};
};

/// torch.nn.NLLLoss and its gradient in one call. Every output is optional, and the options and
/// bad class indices mean what they do in CrossEntropy.
struct DLOPS_API NllLoss {
  static constexpr std::string_view name = "NllLoss";

  ConstTensorView input{};   ///< log-probabilities: [C], [N, C] or [N, C, d1, ...]
  ConstTensorView target{};  ///< i32 or i64 classes, shaped as `input` without C
  TensorView loss{};         ///< one element; with Reduction::none, shaped as `target`
  Gradient grad_input{};
  Reduction reduction = Reduction::mean;
  ConstTensorView class_weight{};  ///< optional, [C]
  std::int64_t ignore_index = -100;
  std::optional<Scalar> divisor{};
  Scalar loss_scale = 1.0;
  ConstTensorView grad_loss{};
};

/// torch.nn.BCEWithLogitsLoss and its gradients in one call. Every output is optional, and the
/// options mean what they do in CrossEntropy.
struct DLOPS_API BceWithLogits {
  static constexpr std::string_view name = "BceWithLogits";

  ConstTensorView logits{};
  ConstTensorView target{};  ///< probabilities, shaped as `logits`
  TensorView loss{};         ///< one element; with Reduction::none, shaped as `logits`
  Gradient grad_logits{};
  Reduction reduction = Reduction::mean;
  ConstTensorView weight{};      ///< optional, of each term; it broadcasts to `logits`
  ConstTensorView pos_weight{};  ///< optional, of each term's positive part; it broadcasts too
  std::optional<Scalar> divisor{};
  Scalar loss_scale = 1.0;
  ConstTensorView grad_loss{};
  Gradient grad_target{};
};

}  // namespace dlops::inline v1
