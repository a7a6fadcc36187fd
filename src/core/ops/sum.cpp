#include "dlops/ops/sum.hpp"
#include "core/entry_points.hpp"

namespace dlops {

namespace core {

template <>
void check(const Sum& op, Checker& checker) {
  checker.input("x", op.x, op.x.shape());
  checker.output("y", op.y, op.y.shape());
  checker.broadcasts("y", op.y, "x", op.x.shape());
  checker.option("mean", op.mean);
  if (op.divisor) {
    if (!op.mean) checker.fail("divisor", "needs mean");
    checker.scalar("divisor", *op.divisor, non_negative);
  }
}

}  // namespace core

DLOPS_ENTRY_POINTS(Sum);

}  // namespace dlops
