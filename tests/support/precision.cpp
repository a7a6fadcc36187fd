#include "support/precision.hpp"

#include <algorithm>
#include <array>

#include "support/rng.hpp"
#include "support/text.hpp"

namespace dlops::test {
namespace {

constexpr std::array state_prefixes{"exp_avg", "max_exp_avg", "buffer", "momentum_buffer",
                                    "sum",     "c0",          "cn",     "grad_c0",
                                    "grad_cn", "saved",       "norm",   "master"};

bool is_factor(std::string_view tensor) {
  return tensor == "a" || tensor == "b" || tensor == "x" || tensor == "y" || tensor == "grad_y" ||
         tensor.starts_with("weight");
}

}  // namespace

DType Precision::dtype_of(std::string_view tensor) const {
  const auto starts = [&](std::string_view prefix) { return tensor.starts_with(prefix); };
  if (dtype == DType::f32 || starts(always_f32) || std::ranges::any_of(state_prefixes, starts))
    return DType::f32;
  if (mixture == 0 || (math == Math::hopper && is_factor(tensor))) return dtype;
  std::uint64_t hash = mixture;
  for (const char letter : tensor) hash = mix(hash + letter);
  return std::array{DType::f32, DType::f16, DType::bf16}[hash % 3];
}

bool offers_hopper_math(Device device) {
  const Stream stream{device};
  const Tensor factor{{1, 1}, DType::bf16, stream};
  const Tensor result{{1, 1}, DType::f32, stream};
  return supports(stream, Gemm{factor, factor, result}, {.math = Math::hopper});
}

std::string Precision::name() const {
  return text(to_string(dtype), mixture == 0 ? "" : " mixed", ' ', to_string(math));
}

}  // namespace dlops::test
