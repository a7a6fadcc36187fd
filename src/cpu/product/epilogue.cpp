#include "cpu/floats.hpp"
#include "cpu/product/block.hpp"
#include "cpu/specialise.hpp"
#include "cpu/target.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

void add_vectors(float* sums, const float* addend, std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i) sums[i] += addend[i];
}

void store_row(const float* values, Destination to, std::int64_t stride, std::int64_t count) {
  if (values != to.raw) convert(values, 1, to, stride, count);
}

HWY_INLINE void finish_run(const numerics::MixedEpilogue& out, std::int64_t row,
                           std::int64_t column, float* sums, std::int64_t count) {
  const Destination c = out.c.at(row, column);
  float widened[run_floats];
  if (out.beta != 0.0F) {
    const auto [old, stride] = floats_of(c, out.c.column_stride, count, widened);
    for (std::int64_t i = 0; i < count; ++i) sums[i] = out.scaled(sums[i], old[i * stride]);
  } else if (out.alpha != 1.0F) {
    for (std::int64_t i = 0; i < count; ++i) sums[i] = out.scaled(sums[i], 0.0F);
  }
  if (out.bias.data != nullptr) {
    const auto [bias, stride] =
        floats_of(out.bias.at(row, column), out.bias.column_stride, count, widened);
    for (std::int64_t i = 0; i < count; ++i) sums[i] += bias[i * stride];
  }
  if (out.preactivation.data != nullptr) {
    store_row(sums, out.preactivation.at(row, column), out.preactivation.column_stride, count);
  }
  if (out.activation != Activation::none) {
    with_activation(out.activation, [&](auto activation) {
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) sums[i] = numerics::activate(activation, sums[i]);
    });
  }
  store_row(sums, c, out.c.column_stride, count);
}

void finish_vectors(const numerics::MixedEpilogue& epilogue, std::int64_t top, std::int64_t left,
                    SumRows sums, std::int64_t rows, std::int64_t columns) {
  const numerics::MixedEpilogue out = epilogue;  // a copy, which the stores cannot alias
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t done = 0; done < columns; done += run_floats) {
      finish_run(out, top + row, left + done, sums.row(row) + done,
                 std::min<std::int64_t>(run_floats, columns - done));
    }
  }
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(add_vectors);
HWY_EXPORT(finish_vectors);

void add_row(float* sums, const float* addend, std::int64_t count) {
  DLOPS_DISPATCH(add_vectors)(sums, addend, count);
}

void finish_rows(const numerics::MixedEpilogue& out, std::int64_t top, std::int64_t left,
                 SumRows sums, std::int64_t rows, std::int64_t columns) {
  DLOPS_DISPATCH(finish_vectors)(out, top, left, sums, rows, columns);
}

}  // namespace dlops::cpu
#endif
