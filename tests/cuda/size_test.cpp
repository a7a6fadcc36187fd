#include "cuda/runtime.hpp"

namespace dlops::test {
namespace {

TEST_CASE("A large product gets large tiles in every orientation", "[cuda][gpu]") {
  const Stream stream{gpu()};
  const auto matrix = [&] { return Tensor{{2048, 2048}, DType::f32, stream}; };
  const Tensor a = matrix(), b = matrix(), c = matrix();
  for (const int flips : {0, 1, 2, 3}) {
    const Gemm op{.a = a, .b = b, .c = c, .transpose_a = flips % 2 == 1, .transpose_b = flips > 1};
    if (!supports(stream, op, {.kernel = "cuda.64x128"})) continue;
    const std::string plan = explain(stream, op, {.policy = Policy::Safe}).plan;
    INFO(plan);
    CHECK(plan.find("x128") != std::string::npos);
  }
}

}  // namespace
}  // namespace dlops::test
