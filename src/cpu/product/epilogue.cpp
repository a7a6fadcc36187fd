#include "cpu/floats.hpp"
#include "cpu/product/block.hpp"
#include "cpu/product/pack-inl.hpp"
#include "cpu/specialise.hpp"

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

#if HWY_TARGET != HWY_SCALAR
/// Stores `Bf16::from` of the first `count` values of two vectors.
HWY_INLINE void store_two(Vector first, Vector second, numerics::Bf16* to, std::int64_t count) {
  store_halves(rounded_to_bf16(first, second), to, count);
}

HWY_INLINE void store_two(Vector first, Vector second, float* to, std::int64_t count) {
  store_first(first, to, count);
  if (count > lanes) store_first(second, to + lanes, count - lanes);
}

/// The commonest epilogue, in one pass. `bias` is null, or has whole pairs of vectors.
template <class T>
HWY_INLINE void store_biased(SumRows sums, const float* bias, numerics::Matrix<T> c,
                             std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    const float* const from = sums.row(row);
    T* const to = c.at(row, 0);
    const auto step = [&](std::int64_t column, std::int64_t count) __attribute__((always_inline)) {
      Vector first = load_first(from + column, count);
      Vector second = count > lanes ? load_first(from + column + lanes, count - lanes) : first;
      if (bias != nullptr) {
        first = hn::Add(first, hn::Load(tag, bias + column));
        second = hn::Add(second, hn::Load(tag, bias + column + lanes));
      }
      if constexpr (!std::is_same_v<T, float>)  // or the sums have most likely grown in c
        __builtin_prefetch(to + column + (block_row_unit * c.row_stride), 1, 2);
      store_two(first, second, to + column, count);
    };
    std::int64_t column = 0;
    for (; column + (2 * lanes) <= columns; column += 2 * lanes) step(column, 2 * lanes);
    if (column < columns) step(column, columns - column);
  }
}

void finish_with_bias(const numerics::MixedEpilogue& out, std::int64_t top, std::int64_t left,
                      SumRows sums, std::int64_t rows, std::int64_t columns) {
  alignas(64) float widened[run_floats + (2 * lanes)];
  const float* const bias = out.bias.data == nullptr ? nullptr : widened;
  const std::int64_t most = bias == nullptr ? columns : run_floats;
  for (std::int64_t done = 0; done < columns; done += most) {
    const std::int64_t count = std::min(most, columns - done);
    if (bias != nullptr) {
      convert(out.bias.at(0, left + done), out.bias.column_stride, widened, 1, count);
      std::fill_n(widened + count, 2 * lanes, 0.0F);
    }
    const SumRows part{sums.data + done, sums.pitch};
    const auto c = out.c.from(top, left + done);
    c.data.is_f32() ? store_biased(part, bias, c.as(), rows, count)
                    : store_biased(part, bias, c.as<numerics::Bf16>(), rows, count);
  }
}
#endif

void finish_vectors(const numerics::MixedEpilogue& epilogue, std::int64_t top, std::int64_t left,
                    SumRows sums, std::int64_t rows, std::int64_t columns) {
#if HWY_TARGET != HWY_SCALAR
  if (only_adds_bias(epilogue) && epilogue.c.data.dtype != DType::f16)
    return finish_with_bias(epilogue, top, left, sums, rows, columns);
#endif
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
