#include "dlops/ops/gemm.hpp"
#include "core/entry_points.hpp"

namespace dlops {

namespace core {
namespace {

void check_operand(Checker& checker, const char* field, const ConstTensorView& operand,
                   const Layout& c) {
  checker.input(field, operand);
  checker.real(field, operand);
  checker.rank_at_least(field, operand, 2);
  checker.broadcasts(field, operand, "c", c.shape(), 2);
}

}  // namespace

template <>
void check(const Gemm& op, Checker& checker) {
  checker.output("c", op.c);
  if (op.beta != 0) checker.also_reads(op.c);
  checker.real("c", op.c);
  checker.rank_at_least("c", op.c, 2);
  check_operand(checker, "a", op.a, op.c);
  check_operand(checker, "b", op.b, op.c);
  checker.number("alpha", op.alpha, finite);
  checker.number("beta", op.beta, finite);
  checker.option("transpose_a", op.transpose_a);
  checker.option("transpose_b", op.transpose_b);

  const std::int64_t a_terms = op.a.size(op.transpose_a ? -2 : -1);
  const std::int64_t b_terms = op.b.size(op.transpose_b ? -1 : -2);
  if (a_terms != b_terms) {
    checker.fail("b", "of shape {} has K = {}, but a of shape {} has K = {}",
                 to_string(op.b.shape()), b_terms, to_string(op.a.shape()), a_terms);
  }
  Dims expected = op.c.shape();
  expected[op.c.rank() - 2] = op.a.size(op.transpose_a ? -1 : -2);
  expected[op.c.rank() - 1] = op.b.size(op.transpose_b ? -2 : -1);
  checker.shape("c", op.c, expected);
}

template <>
DType factor_dtype(const Gemm& op) {
  return shared_dtype(op.a.dtype(), op.b);
}

}  // namespace core

DLOPS_ENTRY_POINTS(Gemm);

}  // namespace dlops
