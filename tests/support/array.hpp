#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "dlops/dlops.hpp"
#include "support/rng.hpp"

namespace dlops::test {

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// A wrong result, found by code that does not use Catch2.
class Mismatch : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One element of packed host memory, converted.
double load_element(const void* data, DType dtype, std::int64_t index);
void store_element(void* data, DType dtype, std::int64_t index, double value);

/// The nearest value of an f32, f16 or bf16, by arithmetic rather than by the library's bit tricks.
float nearest(DType dtype, float value);

/// A packed host tensor of any dtype, with value semantics.
class Array {
 public:
  /// All zeros.
  explicit Array(const Dims& shape, DType dtype = DType::f32);

  [[nodiscard]] const Dims& shape() const { return layout_.shape(); }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] std::int64_t size() const { return layout_.numel(); }

  double operator[](std::int64_t index) const { return load_element(bytes_.data(), dtype_, index); }
  void set(std::int64_t index, double value) { store_element(bytes_.data(), dtype_, index, value); }

  [[nodiscard]] std::span<std::byte> bytes() { return bytes_; }
  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  [[nodiscard]] TensorView view() { return {bytes_.data(), dtype_, layout_}; }
  [[nodiscard]] ConstTensorView view() const { return {bytes_.data(), dtype_, layout_}; }

  /// Such as "[1, 0]".
  [[nodiscard]] std::string position(std::int64_t index) const;

 private:
  Layout layout_;
  DType dtype_;
  std::vector<std::byte> bytes_;
};

Array array_of(const Dims& shape, std::initializer_list<double> values, DType dtype = DType::f32);
Array filled(const Dims& shape, double value, DType dtype = DType::f32);
Array uniform(Rng& rng, const Dims& shape, double low = -1, double high = 1);
/// Both ends included.
Array whole_numbers(Rng& rng, const Dims& shape, std::int64_t low, std::int64_t high,
                    DType dtype = DType::f32);
Array random_bits(Rng& rng, const Dims& shape, DType dtype);

Array converted(const Array& array, DType dtype);
Array downloaded(const Stream& stream, const ConstTensorView& view);

/// Empty if the arrays have the same bits, all NaNs counting as one.
std::string difference(const Array& got, const Array& wanted);

/// `front` followed by `back`.
Dims joined(const Dims& front, const Dims& back);

}  // namespace dlops::test
