#pragma once

#include <cmath>
#include <dlops/dlops.hpp>
#include <sstream>
#include <stdexcept>
#include <string>

namespace benchmarks {

/// The relative distance between two results is about 1e-6 in fp32, and 3e-4 in TF32. In 16
/// bits, results may be a last place apart.
inline void require_agreement(const dlops::Stream& stream, const dlops::ConstTensorView& result,
                              const dlops::ConstTensorView& expected, const std::string& name) {
  const dlops::Tensor loss{{}, dlops::DType::f32, stream};
  const auto distance_to = [&](const dlops::ConstTensorView& other) {
    dlops::run(stream, dlops::MseLoss{.input = expected, .target = other, .loss = loss});
    return std::sqrt(dlops::to_vector<float>(stream, loss).front());
  };
  const dlops::Tensor zeros = dlops::Tensor::zeros(result.shape(), dlops::DType::f32, stream);
  const float distance = distance_to(result);
  const float size = distance_to(zeros);
  const double narrow_limit = result.dtype() == dlops::DType::f16 ? 0x1p-10 : 0x1p-7;
  if (distance <= (dlops::is_narrow(result.dtype()) ? narrow_limit : 5e-5) * size) return;
  std::ostringstream message;
  message << name << " is at a relative distance of " << distance / size << " from dlops's";
  throw std::runtime_error(message.str());
}

}  // namespace benchmarks
