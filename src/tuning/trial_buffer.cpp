#include "tuning/trial_buffer.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/checker.hpp"
#include "core/lowering/strided.hpp"
#include "dlops/runtime/transfer.hpp"
#include "numerics/floats.hpp"
#include "tuning/problem.hpp"

namespace dlops::core {

namespace {

/// A NaN in every float type, which spoils whatever reads it.
constexpr std::byte poison{0xff};
/// Around an output it has to be finite, since adding to a NaN leaves no trace.
constexpr std::byte marker{0x3c};

/// Among so few values all may have cancelled by chance, and then the largest is no yardstick.
constexpr std::int64_t few_values = 16;
constexpr double tolerance_of_few = 0x1p-6;

/// In [0, 1).
float draw(std::uint64_t& state) {
  state = (state * 6364136223846793005U) + 1442695040888963407U;
  return static_cast<float>(state >> 40) * 0x1p-24F;
}

/// With larger weights, a product would saturate its activation, and an LSTM would be chaotic.
float amplitude_of(const Footprint& view) {
  const bool is_weight = !view.written() && std::string_view(view.field).starts_with("weight") &&
                         view.layout->rank() == 2;
  return is_weight ? std::sqrt(3 / static_cast<float>(view.layout->size(1))) : 1;
}

/// What storing it may cost a right result: one place in 16 bits, and a few additions in f32.
double rounding_of(float value, DType dtype) {
  if (dtype == DType::f16) return std::max(std::abs(value) * 0x1p-10, 0x1p-24);
  return std::abs(value) * (dtype == DType::f32 ? 0x1p-21 : 0x1p-7);
}

}  // namespace

TrialBuffer::TrialBuffer(const Stream& stream, const Footprint& footprint,
                         const ConstTensorView& original, std::uint64_t seed)
    : stream_(stream),
      footprint_(footprint),
      lead_((guard_bytes + (footprint.begin % telling_alignment)) / footprint.element_bytes),
      memory_({original.highest_offset() - original.lowest_offset() + 1 + (2 * lead_)},
              original.dtype(), stream),
      view_(static_cast<std::byte*>(memory_.data()) +
                ((lead_ - original.lowest_offset()) * footprint.element_bytes),
            original.dtype(), original, stream.device()) {
  Bytes callers_values;
  if (!is_seeded(original.dtype()) && footprint.access != Access::overwrite) {
    callers_values.resize(original.numel() * footprint.element_bytes);
    download(stream, original, {callers_values.data(), original.dtype(), Layout(original.shape())});
  }
  initial_ = first_contents(callers_values, seed);
}

template <class Visit>
void TrialBuffer::for_each_element(const Visit& visit) const {
  const auto map = map_of_axes<std::int64_t>(view_, 0, view_.rank());
  const std::int64_t first = lead_ - view_.lowest_offset();
  for (std::int64_t position = 0; position < view_.numel(); ++position)
    visit(first + map.offset(position));
}

TensorView TrialBuffer::on_host(Bytes& bytes) const {
  return {bytes.data(), view_.dtype(), Layout(memory_.shape())};
}

float TrialBuffer::value_at(const Bytes& bytes, std::int64_t index) const {
  return numerics::FloatAddress<const numerics::AnyFloat>{bytes.data(), view_.dtype()}[index];
}

TrialBuffer::Bytes TrialBuffer::first_contents(const Bytes& callers_values,
                                               std::uint64_t seed) const {
  const std::size_t size = footprint_.element_bytes;
  Bytes bytes(memory_.numel() * size, footprint_.written() ? marker : poison);
  if (!callers_values.empty()) {
    std::size_t next = 0;
    for_each_element([&](std::int64_t i) {
      std::memcpy(&bytes[i * size], &callers_values[next++ * size], size);
    });
  } else if (!is_seeded(view_.dtype())) {
    return bytes;  // the marker serves as poison, since ops write -1
  } else if (footprint_.access == Access::overwrite) {
    for_each_element([&](std::int64_t i) { std::fill_n(&bytes[i * size], size, poison); });
  } else {
    const float low = footprint_.written() ? 0 : -1;  // what an op updates may be a sum of squares
    const float amplitude = amplitude_of(footprint_);
    const auto start = numerics::start_of<numerics::AnyFloat>(on_host(bytes));
    std::uint64_t state = seed;
    for_each_element([&](std::int64_t i) {
      numerics::store(start + i, amplitude * (low + ((1 - low) * draw(state))));
    });
  }
  return bytes;
}

TrialBuffer::Bytes TrialBuffer::contents() const {
  Bytes bytes(memory_.numel() * footprint_.element_bytes);
  download(stream_, memory_, on_host(bytes));
  return bytes;
}

void TrialBuffer::reset() const {
  upload(stream_, ConstTensorView{initial_.data(), view_.dtype(), Layout(memory_.shape())},
         memory_);
}

bool TrialBuffer::expect() {
  expected_ = contents();
  if (is_seeded(view_.dtype())) {
    for_each_element([&](std::int64_t i) {
      const float old = footprint_.access == Access::update ? value_at(initial_, i) : 0;
      if (const float change = std::abs(value_at(expected_, i) - old); std::isfinite(change))
        largest_change_ = std::max(largest_change_, change);
    });
  }
  return expected_ != initial_;
}

std::string TrialBuffer::disagreement(double tolerance) const {
  const std::string name = Checker::name(footprint_.list, footprint_.index, footprint_.field);
  Bytes found = contents();
  if (!footprint_.written()) return found == initial_ ? "" : "it changed the input " + name;
  if (found == expected_) return "";
  if (view_.numel() < few_values) tolerance = std::max(tolerance, tolerance_of_few);

  const std::size_t size = footprint_.element_bytes;
  std::string fault;
  for_each_element([&](std::int64_t i) {
    if (!fault.empty() || std::memcmp(&found[i * size], &expected_[i * size], size) == 0) return;
    if (!is_seeded(view_.dtype())) {
      fault = name + " differs from Safe's";
      return;
    }
    const float got = value_at(found, i);
    const float wanted = value_at(expected_, i);
    const double allowed = (tolerance * largest_change_) + rounding_of(wanted, view_.dtype());
    if (!(std::isfinite(wanted) ? std::abs(got - wanted) <= allowed
                                : std::isnan(got) && std::isnan(wanted)))
      fault = fmt::format("{} has {} where Safe's has {}", name, got, wanted);
    std::memcpy(&found[i * size], &expected_[i * size], size);  // so that only strays are left
  });
  return fault.empty() && found != expected_ ? "it wrote outside " + name : fault;
}

}  // namespace dlops::core
