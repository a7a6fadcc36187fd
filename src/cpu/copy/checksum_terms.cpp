#include "cpu/copy/checksum_terms.hpp"
#include "core/lowering/copy.hpp"
#include "cpu/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

std::uint64_t add_vectors_of_terms(const numerics::ChecksumProblem& problem, std::int64_t begin,
                                   std::int64_t end) {
  std::uint64_t sum = 0;
  core::with_element_type(problem.element_bytes,
                          [&]<class Bits>(Bits) { sum = add_terms<Bits>(problem, begin, end); });
  return sum;
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(add_vectors_of_terms);

std::uint64_t checksum_terms(const numerics::ChecksumProblem& problem, std::int64_t begin,
                             std::int64_t end) {
  return DLOPS_DISPATCH(add_vectors_of_terms)(problem, begin, end);
}

}  // namespace dlops::cpu
#endif
