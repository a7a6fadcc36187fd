#include "cpu/copy/checksum_terms.hpp"
#include "cpu/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

/// Flattened, so that the loops are compiled for this target.
HWY_FLATTEN std::uint64_t add_vectors_of_terms(const numerics::ChecksumProblem& problem,
                                               std::int64_t begin, std::int64_t end) {
  return add_terms(problem, begin, end);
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
