#pragma once

// An id outside [0, rows) raises an IndexError (see Stream::check). It reads zeros and adds no
// gradient, and the call changes no weight.

#include <cstdint>
#include <optional>
#include <string_view>

#include "dlops/ops/table_gradient.hpp"

namespace dlops::inline v1 {

/// One call takes at most this many ids, bags and columns.
inline constexpr std::int64_t max_ids = std::int64_t{1} << 30;
/// A table has at most this many rows.
inline constexpr std::int64_t max_table_rows = (std::int64_t{1} << 32) - 1;

/// y = weight[ids], as torch.nn.Embedding, whose forward reads a padding row like any other.
struct DLOPS_API EmbeddingForward {
  static constexpr std::string_view name = "EmbeddingForward";

  ConstTensorView ids{};     ///< i32 or i64, of any shape
  ConstTensorView weight{};  ///< [rows, width]
  TensorView y{};            ///< the shape of `ids`, and then `width`
};

/// The table's gradient, in whichever of the three forms are given.
struct DLOPS_API EmbeddingBackward {
  static constexpr std::string_view name = "EmbeddingBackward";

  ConstTensorView ids{};
  ConstTensorView grad_y{};
  Gradient grad_weight{};  ///< [rows, width]
  SparseGradient sparse{};
  RowUpdate update{};
  /// This row gets no gradient. A negative one counts from the end.
  std::optional<std::int64_t> padding_idx{};
  /// Divides each row's gradient by the number of ids that name it.
  bool scale_grad_by_freq = false;
};

/// PyTorch's `max_norm`: scales each row that `ids` names, once, so that its norm is at most
/// `max_norm`. Run it before the forward, of bags too, and on the table's `master_weight` if any.
struct DLOPS_API EmbeddingRenorm {
  static constexpr std::string_view name = "EmbeddingRenorm";

  ConstTensorView ids{};
  TensorView weight{};
  Scalar max_norm = 1.0;
  double norm_type = 2;  ///< the p of the p-norm; as in PyTorch, 0, negative or infinite too
};

}  // namespace dlops::inline v1
