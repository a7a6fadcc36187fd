#include "tuning/stand_in.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <cmath>
#include <cstring>

#include "dlops/runtime/tensor.hpp"
#include "dlops/runtime/transfer.hpp"
#include "numerics/floats.hpp"
#include "tuning/problem.hpp"

namespace dlops::core {

namespace {

constexpr std::int64_t guard_bytes = 256;
/// All ones are a NaN in every float type.
constexpr std::byte poison{0xff};
/// Among so few values all may have cancelled by chance, and then the largest is no yardstick.
constexpr std::int64_t few_values = 16;
constexpr double tolerance_of_few = 0x1p-6;

bool is_seeded(DType dtype) { return dtype == DType::f32 || is_narrow(dtype); }

/// In [0, 1).
float draw(std::uint64_t& state) {
  state = (state * 6364136223846793005U) + 1442695040888963407U;
  return static_cast<float>(state >> 40) * 0x1p-24F;
}

bool is_replaced(const Footprint& view) {
  return view.is_result() || (view.holder != Holder::none && is_seeded(view.dtype));
}

/// The footprint is of the stand-in's own copy of the op, which is not const.
template <class View>
View& field_of(const Footprint& view) {
  return const_cast<View&>(static_cast<const View&>(*view.layout));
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

/// The memory under one view, between two guard bands.
struct StandIn::Buffer {
  Buffer(const Footprint& of, const Stream& stream, std::uint64_t number)
      : footprint(of),
        seed(number * 0x9e3779b97f4a7c15),
        lead((guard_bytes + (of.begin % telling_alignment)) / of.element_bytes),
        reach(static_cast<std::int64_t>(of.end - of.begin) / of.element_bytes),
        memory({lead + reach + lead}, of.dtype, stream),
        view(static_cast<std::byte*>(memory.data()) +
                 ((lead - of.layout->lowest_offset()) * of.element_bytes),
             of.dtype, *of.layout, stream.device()) {
    if (of.holder == Holder::const_view) {
      field_of<ConstTensorView>(of) = view;
    } else {
      original = std::exchange(field_of<TensorView>(of), view);
    }
    if (of.same_input != nullptr) const_cast<ConstTensorView&>(*of.same_input) = view;
  }

  [[nodiscard]] std::vector<std::byte> poisoned() const {
    return std::vector(memory.numel() * footprint.element_bytes, poison);
  }
  [[nodiscard]] TensorView on_host(std::vector<std::byte>& bytes) const {
    return {bytes.data(), footprint.dtype, Layout(memory.shape())};
  }

  [[nodiscard]] std::vector<std::byte> seeded() const {
    std::vector bytes = poisoned();
    if (footprint.access == Access::overwrite || !is_seeded(footprint.dtype)) return bytes;
    // What an op updates may be a sum of squares.
    const float low = footprint.access == Access::update ? 0 : -1;
    const float amplitude = amplitude_of(footprint);
    const auto start = numerics::start_of<numerics::AnyFloat>(on_host(bytes)) + lead;
    std::uint64_t state = seed;
    for (std::int64_t i = 0; i < reach; ++i)
      numerics::store(start + i, amplitude * (low + ((1 - low) * draw(state))));
    return bytes;
  }

  void reset(const Stream& stream) const {
    std::vector bytes = seeded();
    upload(stream, on_host(bytes), memory);
    if (footprint.access == Access::update && !is_seeded(footprint.dtype))
      stream.state().copy(original, view);
  }

  [[nodiscard]] std::vector<std::byte> contents(const Stream& stream) const {
    std::vector bytes = poisoned();
    download(stream, memory, on_host(bytes));
    return bytes;
  }

  [[nodiscard]] numerics::FloatAddress<const numerics::AnyFloat> floats(
      const std::vector<std::byte>& bytes) const {
    return {bytes.data(), footprint.dtype};
  }

  /// False if the op has left it as it was.
  bool expect(const Stream& stream) {
    expected = contents(stream);
    if (!footprint.written()) return false;
    const std::vector before = seeded();
    for (std::int64_t i = lead; is_seeded(footprint.dtype) && i < lead + reach; ++i) {
      const float old = footprint.access == Access::update ? floats(before)[i] : 0;
      if (const float change = std::abs(floats(expected)[i] - old); std::isfinite(change))
        largest_change = std::max(largest_change, change);
    }
    return expected != before;
  }

  [[nodiscard]] std::string disagreement(const Stream& stream, double tolerance) const {
    const std::vector found = contents(stream);
    if (found == expected) return "";
    if (view.numel() < few_values) tolerance = std::max(tolerance, tolerance_of_few);
    const std::string name = Checker::name(footprint.list, footprint.index, footprint.field);
    const std::size_t size = footprint.element_bytes;
    const bool may_have_unused = footprint.access == Access::overwrite && view.numel() == reach;
    for (std::int64_t i = 0; i < memory.numel(); ++i) {
      const std::span right{&expected[i * size], size};
      if (std::memcmp(&found[i * size], right.data(), size) == 0) continue;
      if (i < lead || i >= lead + reach) return "it wrote outside " + name;
      if (!footprint.written()) return "it changed the input " + name;
      // Such as the rows of a sparse gradient past its count.
      if (may_have_unused && std::ranges::count(right, poison) == std::ssize(right)) continue;
      if (!is_seeded(footprint.dtype)) return name + " differs from Safe's";
      const float got = floats(found)[i];
      const float wanted = floats(expected)[i];
      const double allowed = (tolerance * largest_change) + rounding_of(wanted, footprint.dtype);
      if (std::isfinite(wanted) ? std::abs(got - wanted) <= allowed
                                : std::isnan(got) && std::isnan(wanted))
        continue;
      return fmt::format("{} has {} where Safe's has {}", name, got, wanted);
    }
    return "";
  }

  Footprint footprint;
  std::uint64_t seed;
  std::int64_t lead;   ///< the elements before the view's lowest, and after its highest
  std::int64_t reach;  ///< from its lowest to its highest
  Tensor memory;
  TensorView view;
  TensorView original;
  std::vector<std::byte> expected;
  float largest_change = 0;
};

std::uint64_t StandIn::bytes_for(std::span<const Footprint> footprints) {
  std::uint64_t bytes = 0;
  for (const Footprint& view : footprints) {
    if (is_replaced(view)) bytes += view.end - view.begin + (2 * guard_bytes);
  }
  return bytes;
}

StandIn::StandIn(const Call& call) : stream_(call.stream), op_(call.type.keep(call.op, keeper_)) {
  std::vector<Footprint> footprints;
  Checker checker(call.type.name, stream_.device(), footprints);
  call.type.check(op_, checker);
  for (const Footprint& view : footprints) {
    if (is_replaced(view)) buffers_.emplace_back(view, stream_, buffers_.size() + 1);
  }
}

StandIn::~StandIn() = default;

bool StandIn::has_narrow_views() const {
  return std::ranges::any_of(buffers_,
                             [](const Buffer& each) { return is_narrow(each.footprint.dtype); });
}

void StandIn::reset() const {
  for (const Buffer& buffer : buffers_) buffer.reset(stream_);
}

bool StandIn::expect() {
  bool has_changed = false;
  for (Buffer& buffer : buffers_) has_changed |= buffer.expect(stream_);
  return has_changed;
}

std::string StandIn::disagreement(double tolerance) const {
  for (const Buffer& buffer : buffers_) {
    if (std::string fault = buffer.disagreement(stream_, tolerance); !fault.empty()) return fault;
  }
  return "";
}

}  // namespace dlops::core
