#include <cmath>

#include "core/entry_points.hpp"
#include "core/ops/table_checks.hpp"

namespace dlops {

namespace core {
namespace {

Dims with_width(const ConstTensorView& ids, std::int64_t width, const Checker& checker) {
  if (ids.rank() == max_rank)
    checker.fail("ids", "has rank {}, which leaves no axis for the columns", max_rank);
  Dims shape = ids.shape();
  shape.push_back(width);
  return shape;
}

}  // namespace

template <>
void check(const EmbeddingForward& op, Checker& checker) {
  check_indices("ids", op.ids, checker);
  checker.input("weight", op.weight);
  check_table("weight", op.weight, checker);
  checker.output("y", op.y, with_width(op.ids, op.weight.size(1), checker));
}

template <>
void check(const EmbeddingBackward& op, Checker& checker) {
  check_indices("ids", op.ids, checker);
  checker.input("grad_y", op.grad_y);
  checker.rank_at_least("grad_y", op.grad_y, 1);
  const std::int64_t width = op.grad_y.size(-1);
  checker.real("grad_y", op.grad_y, with_width(op.ids, width, checker));
  const auto rows = check_forms({op.grad_weight, op.sparse, op.update}, op.ids, width, {}, checker);
  if (rows) check_padding(op.padding_idx, *rows, checker);
  checker.option("scale_grad_by_freq", op.scale_grad_by_freq);
}

template <>
void check(const EmbeddingRenorm& op, Checker& checker) {
  check_indices("ids", op.ids, checker);
  checker.output("weight", op.weight);
  checker.also_reads(op.weight);
  checker.only_rows(op.weight, op.ids);
  check_table("weight", op.weight, checker);
  checker.scalar("max_norm", op.max_norm, norm_limit);
  if (std::isnan(op.norm_type)) checker.fail("norm_type", "must be a number, not nan");
  checker.option("norm_type", op.norm_type);
}

}  // namespace core

DLOPS_ENTRY_POINTS(EmbeddingForward);
DLOPS_ENTRY_POINTS(EmbeddingBackward);
DLOPS_ENTRY_POINTS(EmbeddingRenorm);

}  // namespace dlops
