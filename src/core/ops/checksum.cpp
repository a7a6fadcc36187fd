#include "dlops/ops/checksum.hpp"
#include "core/entry_points.hpp"
#include "dlops/runtime/tensor.hpp"
#include "dlops/runtime/transfer.hpp"

namespace dlops {

template <>
void core::check(const Checksum& op, Checker& checker) {
  checker.input("input", op.input);
  checker.single_output("out", op.out, DType::i64, Need::required);
  if (op.chain) checker.also_reads(op.out);
}

DLOPS_ENTRY_POINTS(Checksum);

std::uint64_t v1::checksum(const Stream& stream, const ConstTensorView& view, std::uint64_t seed) {
  const Tensor out({}, DType::i64, stream);
  run(stream, Checksum{view, out, seed}, {.policy = Policy::Safe});
  return to_vector<std::int64_t>(stream, out).front();
}

}  // namespace dlops
