#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "core/lowering/copy.hpp"
#include "numerics/floats.hpp"

namespace dlops::core {

using numerics::CopyAxis;
using numerics::CopyProblem;

namespace {

CopyProblem arrange(const TensorView& destination, const Dims& source_strides) {
  CopyProblem problem{};
  problem.destination = destination.data();
  problem.element_bytes = static_cast<int>(size_of(destination.dtype()));
  if (destination.numel() == 0) return problem;

  std::array<CopyAxis, max_rank> axes{};
  int count = 0;
  for (int axis = 0; axis < destination.rank(); ++axis) {
    if (destination.size(axis) == 1) continue;
    const CopyAxis next{destination.size(axis), source_strides[axis], destination.stride(axis)};
    int place = count++;
    for (; place > 0 &&
           std::abs(axes[place - 1].destination_stride) > std::abs(next.destination_stride);
         --place) {
      axes[place] = axes[place - 1];
    }
    axes[place] = next;
  }
  int last = 0;
  for (int axis = 1; axis < count; ++axis) {
    const CopyAxis next = std::exchange(axes[axis], {});
    CopyAxis& inner = axes[last];
    if (next.source_stride == inner.source_stride * inner.size &&
        next.destination_stride == inner.destination_stride * inner.size) {
      inner.size *= next.size;
    } else {
      axes[++last] = next;
    }
  }
  for (int axis = 2; axis <= last; ++axis) {
    const std::int64_t stride = std::abs(axes[axis].source_stride);
    if (stride != 0 && stride < std::abs(axes[1].source_stride)) std::swap(axes[1], axes[axis]);
  }

  problem.columns = axes[0];
  problem.rows = axes[1];
  problem.planes = 1;
  for (int axis = 2; axis <= last; ++axis) {
    problem.batch[problem.batch_rank++] = axes[axis];
    problem.planes *= axes[axis].size;
  }
  return problem;
}

std::uint64_t bits_of(double value, DType dtype) {
  if (is_integer(dtype)) return static_cast<std::int64_t>(value);
  if (dtype == DType::f64) return std::bit_cast<std::uint64_t>(value);
  const auto single = static_cast<float>(value);
  if (dtype == DType::f32) return std::bit_cast<std::uint32_t>(single);
  return dtype == DType::f16 ? numerics::F16::from(single).bits : numerics::Bf16::from(single).bits;
}

}  // namespace

template <>
std::string_view dtype_refusal(const Copy& op, Floats floats) {
  const bool converts = op.source.dtype() != op.destination.dtype();
  return converts && floats == Floats::f32 ? "it copies only within one dtype" : "";
}

template <>
std::string_view dtype_refusal(const Fill& /*op*/, Floats /*floats*/) {
  return {};
}

CopyProblem problem_of(const Copy& op) {
  CopyProblem problem = arrange(op.destination, op.source.strides());
  problem.source = op.source.data();
  return problem;
}

CopyProblem problem_of(const Fill& op) {
  CopyProblem problem = arrange(op.out, {});
  const int width = 8 * problem.element_bytes;
  problem.fill_bits = bits_of(op.value, op.out.dtype()) << (64 - width);
  for (int filled = width; filled < 64; filled *= 2)
    problem.fill_bits |= problem.fill_bits >> filled;
  return problem;
}

}  // namespace dlops::core
