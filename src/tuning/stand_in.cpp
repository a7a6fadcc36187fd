#include "tuning/stand_in.hpp"

#include <algorithm>
#include <map>

namespace dlops::core {

namespace {

/// The footprint is of the stand-in's own copy of the op, which is not const.
template <class View>
View& field_of(const Footprint& footprint) {
  return const_cast<View&>(static_cast<const View&>(*footprint.layout));
}

}  // namespace

std::uint64_t StandIn::bytes_for(std::span<const Footprint> footprints) {
  std::uint64_t bytes = 0;
  for (const Footprint& view : footprints) {
    if (view.holder != Holder::none)
      bytes += view.end - view.begin + (2 * TrialBuffer::guard_bytes);
  }
  return bytes;
}

StandIn::StandIn(const Call& call) : op_(call.type.keep(call.op, keeper_)) {
  std::vector<Footprint> footprints;
  Checker checker(call.type.name, call.stream.device(), footprints);
  call.type.check(op_, checker);
  for (const Footprint& footprint : footprints) {
    const auto replace = [&](auto& field) {
      const std::uint64_t seed = (buffers_.size() + 1) * 0x9e3779b97f4a7c15;
      field = buffers_.emplace_back(call.stream, footprint, field, seed).view();
    };
    if (footprint.holder == Holder::view) replace(field_of<TensorView>(footprint));
    if (footprint.holder == Holder::const_view) replace(field_of<ConstTensorView>(footprint));
    if (footprint.same_input != nullptr)
      const_cast<ConstTensorView&>(*footprint.same_input) = buffers_.back().view();
  }
}

bool StandIn::has_narrow_views() const {
  return std::ranges::any_of(
      buffers_, [](const TrialBuffer& each) { return is_narrow(each.view().dtype()); });
}

void StandIn::reset() const {
  for (const TrialBuffer& buffer : buffers_) buffer.reset();
}

bool StandIn::expect() {
  std::map<std::string_view, bool> has_changed;  // by field, so one tensor of a list is enough
  for (TrialBuffer& buffer : buffers_) {
    if (buffer.footprint().written()) has_changed[buffer.footprint().field] |= buffer.expect();
  }
  return std::ranges::all_of(has_changed, [](const auto& field) { return field.second; });
}

std::string StandIn::disagreement(double tolerance) const {
  for (const TrialBuffer& buffer : buffers_) {
    if (std::string fault = buffer.disagreement(tolerance); !fault.empty()) return fault;
  }
  return "";
}

}  // namespace dlops::core
