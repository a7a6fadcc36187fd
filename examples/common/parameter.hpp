#pragma once

#include <cstdint>
#include <dlops/dlops.hpp>
#include <span>
#include <vector>

namespace examples {

/// In f16 or bf16, the passes read `value`, which is the rounding of an f32 `master`.
struct Parameter {
  dlops::TensorView value;
  dlops::TensorView gradient;
  dlops::TensorView master{};

  [[nodiscard]] dlops::TensorView exact() const { return master.present() ? master : value; }
};

/// Its gradient is f32, and its `exact` starts as zeros. `owner` keeps the tensors.
inline Parameter new_parameter(const dlops::Stream& stream, const dlops::Dims& shape,
                               dlops::DType dtype, std::vector<dlops::Tensor>& owner) {
  const auto zeros = [&](dlops::DType of) {
    return owner.emplace_back(dlops::Tensor::zeros(shape, of, stream)).view();
  };
  Parameter parameter{zeros(dtype), zeros(dlops::DType::f32)};
  if (dlops::is_narrow(dtype)) parameter.master = zeros(dlops::DType::f32);
  return parameter;
}

/// Call it after setting the masters. An optimizer does the same in each step.
inline void round_masters(const dlops::Stream& stream, std::span<const Parameter> parameters) {
  for (const Parameter& parameter : parameters) {
    if (parameter.master.present())
      dlops::run(stream, dlops::Copy{parameter.master, parameter.value});
  }
}

/// What the loss's gradient is multiplied by. Only f16 has so short a range that small gradients
/// would vanish, and a step in which one overflows instead is skipped.
constexpr double loss_scale_for(dlops::DType dtype) {
  return dtype == dlops::DType::f16 ? 1024 : 1;
}

/// A hash of every value. It waits for the stream.
inline std::uint64_t weights_checksum(const dlops::Stream& stream,
                                      std::span<const Parameter> parameters) {
  std::uint64_t hash = 0;
  for (const Parameter& parameter : parameters)
    hash = dlops::checksum(stream, parameter.exact(), hash);
  return hash;
}

}  // namespace examples
