#include "cuda/product/mixed.hpp"

namespace dlops::cuda {

void multiply_widened(const numerics::MixedProduct& product, core::Workspace workspace) {
  const bool stores_f32 = is_all_f32(product.out);
  if (stores_f32 && product.a.data.is_f32() && product.b.data.is_f32())
    return multiply_planned(product, workspace);

  numerics::MixedProduct wide = product;
  const auto copy_of = [](const Operand& operand) {
    return operand.data.is_f32() ? OperandCopy::none : plain_copy(operand);
  };
  repack_operands(wide, DType::f32, copy_of(product.a), copy_of(product.b), workspace);
  if (stores_f32) return multiply_planned(wide, workspace);
  const GroupSums sums(product, 1, workspace);
  wide.out = {.c = sums.first};
  multiply_planned(wide, workspace);
  if (!workspace.sizing()) finish_mixed(product, sums, stream_of(workspace));
}

}  // namespace dlops::cuda
