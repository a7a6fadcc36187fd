#include "stage.hpp"

#include <dlops/ops/checksum.hpp>
#include <dlops/ops/copy.hpp>
#include <dlops/runtime/transfer.hpp>

namespace command {
namespace {

using dlops::Dims;
using dlops::DType;
using dlops::TensorView;

constexpr int number_bits = 24;
/// A NaN in each float type, and no likely integer.
constexpr std::uint64_t poison = 0x7ffa'7ffa'7ffa'7ffa;

std::size_t elements_of(const Dims& shape) { return dlops::Layout(shape).numel(); }

}  // namespace

TensorView Stage::input(const Dims& shape, float low, float high) {
  return draw(shape, low, high, DType::f32);
}

TensorView Stage::factor(const Dims& shape, float low, float high) {
  return draw(shape, low, high, factors_);
}

TensorView Stage::draw(const Dims& shape, float low, float high, DType dtype) {
  const float step = (high - low) / (1 << number_bits);
  std::vector<float> values(elements_of(shape));
  for (float& value : values) value = low + (static_cast<float>(next_number()) * step);
  const TensorView wide = upload({values.data(), shape});
  if (dtype == DType::f32) return wide;
  const TensorView narrow = allocate(shape, dtype);
  dlops::run(stream_, dlops::Copy{wide, narrow});
  return narrow;
}

TensorView Stage::indices(const Dims& shape, std::int64_t limit) {
  std::vector<std::int64_t> values(elements_of(shape));
  for (std::int64_t& value : values) {
    const std::int64_t number = next_number();
    value = ((number * number >> number_bits) * limit) >> number_bits;
  }
  return upload({values.data(), shape});
}

TensorView Stage::sequence(std::int64_t count, std::int64_t first, std::int64_t step) {
  std::vector<std::int64_t> values(count);
  for (std::int64_t index = 0; index < count; ++index) values[index] = first + (index * step);
  return upload({values.data(), {count}});
}

TensorView Stage::workspace(const Dims& shape) { return allocate(shape, DType::f32); }

TensorView Stage::output(const Dims& shape, DType dtype) {
  const std::vector<std::uint64_t> words(elements_of(shape), poison);
  return updated(upload({words.data(), dtype, dlops::Layout(shape)}));
}

TensorView Stage::updated(const dlops::ConstTensorView& initial) {
  outputs_.push_back({initial, allocate(initial.shape(), initial.dtype())});
  return outputs_.back().view;
}

void Stage::reset_outputs() const {
  for (const auto& [initial, view] : outputs_)
    dlops::run(stream_, dlops::Copy{.source = initial, .destination = view});
}

std::uint64_t Stage::checksum_of_outputs() const {
  std::uint64_t checksum = 0;
  for (const Output& output : outputs_) checksum = dlops::checksum(stream_, output.view, checksum);
  return checksum;
}

std::uint32_t Stage::next_number() {
  // Knuth's linear congruential generator, whose high bits are the good ones.
  generator_ = (generator_ * 6364136223846793005U) + 1442695040888963407U;
  return generator_ >> (64 - number_bits);
}

TensorView Stage::allocate(const Dims& shape, DType dtype) {
  return tensors_.emplace_back(shape, dtype, stream_).view();
}

TensorView Stage::upload(const dlops::ConstTensorView& host) {
  const TensorView view = allocate(host.shape(), host.dtype());
  dlops::upload(stream_, host, view);
  return view;
}

}  // namespace command
