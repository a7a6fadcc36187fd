// Each rule of Hopper's arithmetic, on a sum that has been worked out from the rule.

#include <cmath>
#include <map>

#include "contract/contract.hpp"
#include "contract/host.hpp"
#include "support/catch.hpp"
#include "support/settings.hpp"
#include "support/stage.hpp"

namespace dlops::test {
namespace {

/// Two factors by their place. The other terms are zeros.
using Terms = std::map<std::int64_t, std::pair<double, double>>;

void check_sum(const Stream& stream, const char* rule, DType dtype, const Terms& terms,
               double wanted) {
  INFO(rule);
  const std::int64_t count = terms.rbegin()->first + 1;
  Array a{{1, count}, dtype};
  Array b{{count, 1}, dtype};
  for (const auto& [k, factors] : terms) {
    a.set(k, factors.first);
    b.set(k, factors.second);
  }
  const Array answer = filled({1, 1}, wanted);
  const float defined =
      contract::dot(elements(a.view()), elements(b.view()), {dtype, Math::hopper});
  CHECK(difference(filled({1, 1}, defined), answer).empty());
  if (!offers_hopper_math(stream.device())) return;
  for (const std::string& target : targets_for(stream)) {
    const auto scope = scoped_cpu_target(target);
    Stage stage{stream};
    run(stream, Gemm{stage.input("a", a), stage.input("b", b), stage.output("c", {1, 1})},
        {.policy = Policy::Safe, .math = Math::hopper});
    CHECK(difference(stage.collect()[0].values, answer) == "");
  }
}

DEVICE_TEST_CASE("Hopper aligns, truncates and adds a step's terms", "[contract]") {
  for (const DType dtype : {DType::bf16, DType::f16}) {
    const auto check = [&](const char* rule, const Terms& terms, double wanted) {
      check_sum(stream, rule, dtype, terms, wanted);
    };
    const std::pair one{1.0, 1.0};
    const std::pair minus_one{-1.0, 1.0};
    const std::pair tiny{0x1p-13, 0x1p-13};
    check("25 bits stay", {{0, one}, {1, minus_one}, {2, {0x1p-13, 0x1p-12}}}, 0x1p-25);
    check("the 26th goes", {{0, one}, {1, minus_one}, {15, tiny}}, 0);
    check("toward zero", {{0, one}, {1, minus_one}, {2, {-0x3p-13, 0x1p-13}}}, -0x1p-25);
    check("a step is 16 terms", {{0, one}, {1, minus_one}, {16, tiny}}, 0x1p-26);
    check("the sum so far is aligned too", {{0, tiny}, {16, one}, {17, minus_one}}, 0);
    check("a product is not normalised",
          {{0, {1.5, 1.5}}, {1, {-1.5, 1.5}}, {2, {0x1p-13, 0x1p-12}}}, 0x1p-25);
    check("a zero has no exponent", {{0, {0, 1024}}, {1, tiny}}, 0x1p-26);
    check("the result is truncated", {{0, one}, {1, {0x3p-13, 0x1p-12}}}, 1);
    check("also from below", {{0, one}, {1, {-0x1p-13, 0x1p-12}}}, 1 - 0x1p-24);
    check("a chain goes on to 4,096", {{0, one}, {4095, {0x3p-13, 0x1p-12}}}, 1);
    check("groups round to nearest", {{0, one}, {4096, {0x3p-13, 0x1p-12}}}, 1 + 0x1p-23);
  }
}

DEVICE_TEST_CASE("Hopper's arithmetic at the ends of the range", "[contract]") {
  using enum DType;
  check_sum(stream, "a subnormal has the lowest exponent", f16,
            {{0, {0x1p-24, 1}}, {1, {0x1p-20, 0x1p-20}}}, 0x1p-24);
  check_sum(stream, "the result may be subnormal", bf16, {{0, {0x1.fp-74, 0x1p-74}}}, 0x3p-149);
  const auto beside = [](double small) {
    return Terms{{0, {0x1p-74, 0x1p-74}}, {1, {-0x1p-80, small}}};
  };
  check_sum(stream, "alignment stops at -133", bf16, beside(0x1p-79), 0x1p-148);
  check_sum(stream, "and keeps 25 bits there", bf16, beside(0x1p-78), 0x1p-149);
  check_sum(stream, "products do not overflow", bf16,
            {{0, {0x1p100, 0x1p100}}, {1, {-0x1p100, 0x1p100}}}, 0);
  check_sum(stream, "2^128 is infinity", bf16, {{0, {-0x1p64, 0x1p64}}}, -inf);
  check_sum(stream, "less is not", bf16, {{0, {0x1p64, 0x1p64}}, {1, {-0x1p52, 0x1p51}}},
            0x1.fffffep127);
  for (const DType dtype : {bf16, f16}) {
    check_sum(stream, "infinity stays", dtype, {{0, {inf, -0x1p-20}}, {40, {1, 1}}}, -inf);
    check_sum(stream, "times zero", dtype, {{0, {inf, 0}}}, nan);
    check_sum(stream, "minus itself", dtype, {{0, {inf, 1}}, {20, {inf, -1}}}, nan);
    check_sum(stream, "NaN stays", dtype, {{3, {nan, 0}}, {20, {1, 1}}}, nan);
  }
}

}  // namespace
}  // namespace dlops::test
