#include "cuda/product/cublas/known_faults.hpp"

#include "support/errors.hpp"

namespace dlops::test {
namespace {

TEST_CASE("cuBLAS is refused where it is known to be bad, and only there", "[tuning][cpu]") {
  const auto fault = [](const cuda::cublas::Use& use) {
    return std::string(cuda::cublas::known_fault(use));
  };
  check_mentions(fault({"NVIDIA GeForce GTX 1660 Ti", 75, true, false}), {"no tensor cores"});
  check_mentions(fault({"NVIDIA GeForce RTX 5090", 120, false, true}), {"out of bounds"});
  CHECK(fault({"NVIDIA GeForce GTX 1660 Ti", 75, false, true}) == "");
  CHECK(fault({"Tesla T4", 75, true, true}) == "");
  CHECK(fault({"NVIDIA RTX A1000", 86, true, true}) == "");
  CHECK(fault({"NVIDIA GeForce RTX 5090", 120, true, false}) == "");
}

}  // namespace
}  // namespace dlops::test
