#pragma once

#include <cstddef>
#include <string_view>
#include <variant>

#include "dlops/dlops.hpp"

namespace dlops::test {

/// Lets one test serve every op.
using AnyOp =
    std::variant<Gemm, DenseForward, DenseBackward, CrossEntropy, MseLoss, Dropout, FillUniform,
                 FillNormal, ClipGradNorm, Sgd, AdamW, Copy, Fill, EmbeddingForward,
                 EmbeddingBackward, EmbeddingRenorm, EmbeddingBagForward, EmbeddingBagBackward,
                 LstmForward, LstmBackward, Checksum, NllLoss, BceWithLogits, ActivationForward,
                 ActivationBackward, LogSoftmaxForward, LogSoftmaxBackward, Sum, Adagrad>;

std::string_view name_of(const AnyOp& op);
void run_any(const Stream& stream, const AnyOp& op, const RunOptions& options = {});
bool supports_any(const Stream& stream, const AnyOp& op, const RunOptions& options = {});
std::size_t scratch_bytes_any(const Stream& stream, const AnyOp& op,
                              const RunOptions& options = {});

/// A copy of `op` with one field changed.
template <class Op, class Field>
Op with(Op op, Field Op::* field, const std::type_identity_t<Field>& value) {
  op.*field = value;
  return op;
}

}  // namespace dlops::test
