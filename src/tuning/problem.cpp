#include "tuning/problem.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "dlops/core/device.hpp"

namespace dlops::core {

namespace {

/// fmt's parsing of a pattern would take most of a warm call's time.
struct Writer {
  std::string& text;

  Writer& operator<<(std::string_view words) {
    text += words;
    return *this;
  }
  Writer& operator<<(std::integral auto number) {
    char digits[24];
    return *this << std::string_view(digits, std::to_chars(digits, std::end(digits), number).ptr);
  }
};

/// Only the values that kernels branch on are told apart, so that a schedule stays one problem.
void write_option(Writer out, const Option& option) {
  out << "; " << option.field << " ";
  if (option.value >= 1 && option.value <= 8 && option.value == std::trunc(option.value)) {
    out << static_cast<int>(option.value);
  } else {
    out << (std::isinf(option.value) ? "inf" : "other");
  }
}

void write_view(Writer out, const Footprint& view) {
  out << "; ";
  if (view.index >= 0) out << view.list << "[" << view.index << "].";
  out << view.field << (view.access == Access::update ? "+ " : " ") << to_string(view.dtype);
  const Layout& layout = *view.layout;
  for (int axis = 0; axis < layout.rank(); ++axis)
    out << " " << layout.size(axis) << ":" << layout.stride(axis);
  out << " @" << (1 << std::countr_zero(view.begin | telling_alignment));
}

}  // namespace

const std::string& device_name_of(detail::StreamState& stream) {
  // The CPU's names its vector target, which can change.
  if (stream.device_name.empty() || stream.device.kind == DeviceKind::cpu)
    stream.device_name = device_name(stream.device);
  return stream.device_name;
}

const std::string& problem_of(detail::StreamState& stream, const Checker& checker, Math math) {
  stream.problem = device_name_of(stream);
  Writer out{stream.problem};
  out << "\nmath " << to_string(math);
  if (stream.device.kind == DeviceKind::cpu) out << "; threads " << stream.threads;
  for (const Option& option : checker.options()) write_option(out, option);
  std::ranges::sort(stream.footprints(), {}, &Footprint::number);  // they are by address now
  for (const Footprint& view : stream.footprints()) {
    if (view.access != Access::scratch) write_view(out, view);
  }
  return stream.problem;
}

}  // namespace dlops::core
