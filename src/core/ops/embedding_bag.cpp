#include "dlops/ops/embedding_bag.hpp"
#include "core/entry_points.hpp"
#include "core/ops/table_checks.hpp"

namespace dlops {

namespace core {
namespace {

template <class Void>
void only_for(BagMode wanted, BagMode mode, const char* field, const BasicView<Void>& view,
              const Checker& checker) {
  if (view.present() && mode != wanted)
    checker.fail(field, "needs BagMode::{}", wanted == BagMode::sum ? "sum" : "max");
}

/// Returns the number of bags.
template <class Op>
std::int64_t check_bags(const Op& op, Checker& checker) {
  checker.enumerator("mode", op.mode, BagMode::max);
  checker.option("include_last_offset", op.include_last_offset);
  check_indices("ids", op.ids, checker);
  only_for(BagMode::sum, op.mode, "per_sample_weights", op.per_sample_weights, checker);
  only_for(BagMode::max, op.mode, "max_positions", op.max_positions, checker);
  checker.input("per_sample_weights", op.per_sample_weights, op.ids.shape(), Need::optional);
  const bool has_offsets = check_indices("offsets", op.offsets, checker, Need::optional);
  if (op.ids.rank() != (has_offsets ? 1 : 2)) {
    checker.fail("ids", "has shape {}, but must be [n] with offsets, or [bags, length] without",
                 to_string(op.ids.shape()));
  }
  if (!has_offsets) {
    if (op.ids.size(0) > max_ids)
      checker.fail("ids", "has {} bags, but the limit is {}", op.ids.size(0), max_ids);
    return op.ids.size(0);
  }
  if (op.offsets.rank() != 1)
    checker.fail("offsets", "has shape {}, but must have one axis", to_string(op.offsets.shape()));
  if (op.include_last_offset && op.offsets.numel() == 0)
    checker.fail("offsets", "is empty, but include_last_offset calls for at least one");
  return op.offsets.numel() - (op.include_last_offset ? 1 : 0);
}

void check_max_positions(const ConstTensorView& view, const Dims& shape, const Checker& checker) {
  if (view.dtype() != DType::i32)
    checker.fail("max_positions", "must be i32, not {}", to_string(view.dtype()));
  checker.shape("max_positions", view, shape);
}

}  // namespace

template <>
void check(const EmbeddingBagForward& op, Checker& checker) {
  const std::int64_t bags = check_bags(op, checker);
  checker.input("weight", op.weight);
  check_table("weight", op.weight, checker);
  check_padding(op.padding_idx, op.weight.size(0), checker);
  const Dims shape{bags, op.weight.size(1)};
  checker.output("y", op.y, shape);
  if (checker.output("max_positions", op.max_positions, Need::optional))
    check_max_positions(op.max_positions, shape, checker);
}

template <>
void check(const EmbeddingBagBackward& op, Checker& checker) {
  const std::int64_t bags = check_bags(op, checker);
  checker.input("grad_y", op.grad_y);
  checker.rank_at_least("grad_y", op.grad_y, 1);
  const std::int64_t width = op.grad_y.size(-1);
  checker.real("grad_y", op.grad_y, {bags, width});
  checker.option("scale_grad_by_freq", op.scale_grad_by_freq);
  checker.needed_for("BagMode::max", op.mode == BagMode::max, "max_positions", op.max_positions);
  if (checker.input("max_positions", op.max_positions, Need::optional))
    check_max_positions(op.max_positions, op.grad_y.shape(), checker);

  const Gradient& gradient = op.grad_per_sample_weights;
  only_for(BagMode::sum, op.mode, "grad_per_sample_weights", gradient, checker);
  checker.output("grad_per_sample_weights", gradient, op.ids.shape(), Need::optional);
  checker.needed_for("grad_per_sample_weights", gradient.present(), "weight", op.weight);
  std::optional<std::int64_t> rows;
  if (op.weight.present()) {
    if (!is_same_view(op.weight, op.update.weight)) checker.input("weight", op.weight);
    check_table("weight", op.weight, checker);
    rows = op.weight.size(0);
    checker.shape("weight", op.weight, {*rows, width});
  }
  rows = check_forms({op.grad_weight, op.sparse, op.update}, op.ids, width, rows, checker);
  if (is_same_view(op.weight, op.update.weight)) checker.in_place(op.weight, op.update.weight);
  if (rows) check_padding(op.padding_idx, *rows, checker);
}

}  // namespace core

DLOPS_ENTRY_POINTS(EmbeddingBagForward);
DLOPS_ENTRY_POINTS(EmbeddingBagBackward);

}  // namespace dlops
