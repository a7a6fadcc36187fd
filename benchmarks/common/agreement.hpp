#pragma once

#include <algorithm>
#include <cmath>
#include <dlops/dlops.hpp>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace benchmarks {

/// The relative distance between two results is about 1e-6 in fp32, and 3e-4 in TF32. In 16
/// bits, results may be a last place apart.
inline void require_agreement(const dlops::Stream& stream, const dlops::ConstTensorView& result,
                              const dlops::ConstTensorView& expected, const std::string& name,
                              double slack = 1) {
  const dlops::Tensor loss{{}, dlops::DType::f32, stream};
  const auto distance_to = [&](const dlops::ConstTensorView& other) {
    dlops::run(stream, dlops::MseLoss{.input = expected, .target = other, .loss = loss});
    return std::sqrt(dlops::to_vector<float>(stream, loss).front());
  };
  const dlops::Tensor zeros = dlops::Tensor::zeros(result.shape(), dlops::DType::f32, stream);
  const float distance = distance_to(result);
  const float size = distance_to(zeros);
  const double narrow_limit = result.dtype() == dlops::DType::f16 ? 0x1p-10 : 0x1p-7;
  if (distance <= slack * (dlops::is_narrow(result.dtype()) ? narrow_limit : 5e-5) * size) return;
  std::ostringstream message;
  message << name << " is at a relative distance of " << distance / size << " from dlops's";
  throw std::runtime_error(message.str());
}

/// The root mean square of the error against float64 in a corner of an f32 product, relative to
/// that of the results.
inline double error_of(const dlops::Stream& stream, const dlops::Gemm& op) {
  const auto corner = [&](const dlops::ConstTensorView& matrix, std::int64_t columns) {
    const std::int64_t rows = std::min<std::int64_t>(matrix.size(0), 64);
    return dlops::to_vector<float>(stream, matrix.slice(0, 0, rows).slice(1, 0, columns));
  };
  const std::int64_t terms = op.a.size(op.transpose_a ? 0 : 1);
  const std::int64_t columns = std::min<std::int64_t>(op.c.size(1), 64);
  const std::vector a = corner(op.transpose_a ? op.a.transpose() : op.a, terms);
  const std::vector b = corner(op.transpose_b ? op.b : op.b.transpose(), terms);
  const std::vector c = corner(op.c, columns);
  double error = 0;
  double size = 0;
  for (std::int64_t i = 0; i < std::ssize(c); ++i) {
    double sum = 0;
    for (std::int64_t k = 0; k < terms; ++k)
      sum += double{a[(i / columns * terms) + k]} * b[(i % columns * terms) + k];
    error = std::hypot(error, c[i] - sum);
    size = std::hypot(size, sum);
  }
  return error / size;
}

}  // namespace benchmarks
