#include "support/array.hpp"

#include <cmath>
#include <cstring>

#include "support/text.hpp"

namespace dlops::test {
namespace {

template <int FractionBits, int LowestExponent>
struct Narrow {
  static constexpr int one = 1 << FractionBits;
  static constexpr int infinite = 0x8000 - one;

  Narrow() = default;
  explicit Narrow(double value) {
    const double size = std::abs(static_cast<float>(value));
    int magnitude = std::isnan(size) ? infinite + 1 : infinite;
    if (std::isfinite(size)) {
      const int exponent = std::max(std::ilogb(size), LowestExponent);
      const auto units = static_cast<int>(std::rint(std::ldexp(size, FractionBits - exponent)));
      magnitude = std::min(infinite, ((exponent - LowestExponent) * one) + units);
    }
    bits = static_cast<std::uint16_t>(magnitude + (std::signbit(value) ? 0x8000 : 0));
  }

  explicit operator double() const {
    const int magnitude = bits % 0x8000;
    const int above_lowest = std::max(magnitude / one - 1, 0);
    double size =
        std::ldexp(magnitude - (above_lowest * one), LowestExponent + above_lowest - FractionBits);
    if (magnitude >= infinite) size = magnitude == infinite ? inf : nan;
    return bits < 0x8000 ? size : -size;
  }

  std::uint16_t bits = 0;
};

template <class Visit>
auto with_element_type(DType dtype, Visit visit) {
  if (dtype == DType::f32) return visit(float{});
  if (dtype == DType::f64) return visit(double{});
  if (dtype == DType::i32) return visit(std::int32_t{});
  if (dtype == DType::i64) return visit(std::int64_t{});
  return dtype == DType::f16 ? visit(Narrow<10, -14>{}) : visit(Narrow<7, -126>{});
}

template <class Next>
Array generated(const Dims& shape, DType dtype, Next next) {
  Array array{shape, dtype};
  for (std::int64_t i = 0; i < array.size(); ++i) array.set(i, next());
  return array;
}

bool same_element(const Array& left, const Array& right, std::int64_t index) {
  const std::size_t width = size_of(left.dtype());
  return std::memcmp(&left.bytes()[index * width], &right.bytes()[index * width], width) == 0 ||
         (std::isnan(left[index]) && std::isnan(right[index]));
}

}  // namespace

double load_element(const void* data, DType dtype, std::int64_t index) {
  return with_element_type(
      dtype, [&]<class T>(T) { return static_cast<double>(static_cast<const T*>(data)[index]); });
}

void store_element(void* data, DType dtype, std::int64_t index, double value) {
  with_element_type(dtype,
                    [&]<class T>(T) { static_cast<T*>(data)[index] = static_cast<T>(value); });
}

float nearest(DType dtype, float value) {
  return with_element_type(dtype, [&]<class T>(T) {
    return static_cast<float>(static_cast<double>(static_cast<T>(value)));
  });
}

Array::Array(const Dims& shape, DType dtype)
    : layout_(shape), dtype_(dtype), bytes_(layout_.numel() * size_of(dtype)) {}

std::string Array::position(std::int64_t index) const {
  Dims coordinates = shape();
  for (int axis = coordinates.size() - 1; axis >= 0; --axis) {
    coordinates[axis] = index % shape()[axis];
    index /= shape()[axis];
  }
  return to_string(coordinates);
}

Array array_of(const Dims& shape, std::initializer_list<double> values, DType dtype) {
  if (Layout{shape}.numel() != std::ssize(values)) throw std::logic_error("wrong number of values");
  return generated(shape, dtype, [next = values.begin()]() mutable { return *next++; });
}

Array filled(const Dims& shape, double value, DType dtype) {
  return generated(shape, dtype, [&] { return value; });
}

Array uniform(Rng& rng, const Dims& shape, double low, double high) {
  return generated(shape, DType::f32, [&] { return low + (rng.unit() * (high - low)); });
}

Array whole_numbers(Rng& rng, const Dims& shape, std::int64_t low, std::int64_t high, DType dtype) {
  return generated(shape, dtype, [&] { return static_cast<double>(rng.between(low, high)); });
}

Array random_bits(Rng& rng, const Dims& shape, DType dtype) {
  Array array{shape, dtype};
  for (std::byte& byte : array.bytes()) byte = static_cast<std::byte>(rng.bits());
  return array;
}

Array converted(const Array& array, DType dtype) {
  if (dtype == array.dtype()) return array;
  return generated(array.shape(), dtype, [&, index = 0]() mutable { return array[index++]; });
}

Array downloaded(const Stream& stream, const ConstTensorView& view) {
  Array array{view.shape(), view.dtype()};
  download(stream, view, array.view());
  return array;
}

std::string difference(const Array& got, const Array& wanted) {
  if (got.shape() != wanted.shape() || got.dtype() != wanted.dtype()) {
    return text(" is ", to_string(got.dtype()), to_string(got.shape()), ", not ",
                to_string(wanted.dtype()), to_string(wanted.shape()));
  }
  const std::span<const std::byte> bytes = got.bytes();
  if (bytes.empty() || std::memcmp(bytes.data(), wanted.bytes().data(), bytes.size()) == 0) {
    return {};
  }
  std::int64_t first = 0;
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < got.size(); ++i) {
    if (!same_element(got, wanted, i) && count++ == 0) first = i;
  }
  if (count == 0) return {};
  return text(got.position(first), " is ", got[first], ", not ", wanted[first], " (", count, " of ",
              got.size(), " differ)");
}

Dims joined(const Dims& front, const Dims& back) {
  Dims both = front;
  for (const std::int64_t size : back) both.push_back(size);
  return both;
}

}  // namespace dlops::test
