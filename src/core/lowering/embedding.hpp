#pragma once

#include "core/bad_index.hpp"
#include "core/workspace.hpp"
#include "numerics/embedding.hpp"

namespace dlops::core {

template <>
std::string_view dtype_refusal(const EmbeddingForward& op, Floats floats);
template <>
std::string_view dtype_refusal(const EmbeddingBackward& op, Floats floats);
template <>
std::string_view dtype_refusal(const EmbeddingRenorm& op, Floats floats);
template <>
std::string_view dtype_refusal(const EmbeddingBagForward& op, Floats floats);
template <>
std::string_view dtype_refusal(const EmbeddingBagBackward& op, Floats floats);

// Nothing is staged: a table may be far larger than what a call touches.
numerics::GatherProblem problem_of(const EmbeddingForward& op);
numerics::TableGradientProblem problem_of(const EmbeddingBackward& op);
numerics::RenormProblem problem_of(const EmbeddingRenorm& op);
numerics::BagProblem problem_of(const EmbeddingBagForward& op);
numerics::TableGradientProblem problem_of(const EmbeddingBagBackward& op);

template <class Op>
inline constexpr IndexNames id_names{Op::name, "ids", "rows"};

/// A built-in kernel, from a routine that takes the op's problem, its `id_names` and a Workspace.
template <class Op, class Routine>
Kernel<Op> make_embedding_kernel(std::string name, DeviceKind device, Routine routine,
                                 Guarantee guarantee = Guarantee::portable) {
  return make_kernel<Op>(
      std::move(name), device,
      [routine](const Op& op, Workspace workspace) {
        routine(problem_of(op), id_names<Op>, workspace);
      },
      guarantee);
}

}  // namespace dlops::core
