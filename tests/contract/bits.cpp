#include <algorithm>
#include <cmath>
#include <cstring>

#include "contract/contract.hpp"

namespace dlops::test::contract {
void compute(const Copy& op) {
  std::copy_n(static_cast<const std::byte*>(op.source.data()),
              op.source.numel() * size_of(op.source.dtype()),
              static_cast<std::byte*>(op.destination.data()));
}

void compute(const Fill& op) {
  for (std::int64_t i = 0; i < op.out.numel(); ++i) {
    store_element(op.out.data(), op.out.dtype(), i, op.value);
  }
}

std::uint64_t checksum(const Array& array, std::uint64_t seed) {
  static_assert(std::endian::native == std::endian::little);
  const std::size_t width = size_of(array.dtype());
  std::uint64_t sum = mix(seed + array.size());
  for (std::int64_t i = 0; i < array.size(); ++i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &array.bytes()[i * width], width);
    sum += mix(mix(i + 1) ^ (std::isnan(array[i]) ? ~std::uint64_t{0} : bits));
  }
  return mix(sum);
}

std::int64_t checksum(const Checksum& op) {
  Array input{op.input.shape(), op.input.dtype()};
  compute(Copy{op.input, input.view()});
  const std::uint64_t earlier = op.chain ? *op.out.data<std::int64_t>() : 0;
  return static_cast<std::int64_t>(checksum(input, op.seed + earlier));
}

void compute(const Checksum& op) { *op.out.data<std::int64_t>() = checksum(op); }

}  // namespace dlops::test::contract
