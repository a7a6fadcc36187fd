#include <cmath>

#include "core/entry_points.hpp"
#include "dlops/ops/copy.hpp"

namespace dlops {

namespace core {

template <>
void check(const Copy& op, Checker& checker) {
  checker.input("source", op.source);
  checker.output("destination", op.destination);
  checker.shape("destination", op.destination, op.source.shape());
  const auto converts = [](DType dtype) { return dtype == DType::f32 || is_narrow(dtype); };
  if (op.destination.dtype() != op.source.dtype() &&
      !(converts(op.source.dtype()) && converts(op.destination.dtype()))) {
    checker.fail("destination", "is {}, but source is {}", to_string(op.destination.dtype()),
                 to_string(op.source.dtype()));
  }
}

template <>
void check(const Fill& op, Checker& checker) {
  checker.output("out", op.out);
  const DType dtype = op.out.dtype();
  bool fits = true;
  if (is_integer(dtype)) {
    const double limit = dtype == DType::i32 ? 0x1p31 : 0x1p63;
    fits = op.value >= -limit && op.value < limit && op.value == std::trunc(op.value);
  } else if (dtype != DType::f64) {
    fits = !std::isfinite(op.value) || finite_in(dtype).holds(op.value);
  }
  if (!fits) checker.fail("value", "is {}, which {} cannot hold", op.value, to_string(dtype));
  checker.option("value", op.value);
}

}  // namespace core

DLOPS_ENTRY_POINTS(Copy);
DLOPS_ENTRY_POINTS(Fill);

}  // namespace dlops
