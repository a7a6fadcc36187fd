#include "tuning/problem.hpp"

#include <bit>
#include <charconv>
#include <cmath>

#include "dlops/core/device.hpp"

namespace dlops::core {

namespace {

/// One part of a problem. Formatting by pattern, or appending each word to the string,
/// would take most of a warm call's time.
class Part {
 public:
  explicit Part(std::string& problem) : problem_(problem) {}
  Part(const Part&) = delete;
  Part& operator=(const Part&) = delete;

  Part& operator<<(std::string_view words) {
    for (const char letter : words) *end_++ = letter;
    return *this;
  }
  Part& operator<<(std::int64_t number) {
    end_ = std::to_chars(end_, std::end(text_), number).ptr;
    return *this;
  }
  void append() const { problem_.append(text_, end_ - text_); }

 private:
  std::string& problem_;
  char text_[256 + (max_rank * 42)];  ///< for a field's name, and two numbers for each axis
  char* end_ = text_;
};

/// Only the values that kernels branch on are told apart, so that a schedule stays one problem.
void write_option(std::string& problem, const Option& option) {
  Part out(problem);
  out << "; " << option.field << " ";
  if (option.value >= 1 && option.value <= 8 && option.value == std::trunc(option.value)) {
    out << static_cast<int>(option.value);
  } else {
    out << (std::isinf(option.value) ? "inf" : "other");
  }
  out.append();
}

void write_view(std::string& problem, const Footprint& view) {
  Part out(problem);
  out << "; ";
  if (view.index >= 0) out << view.list << "[" << view.index << "].";
  out << view.field << (view.access == Access::update ? "+ " : " ") << to_string(view.dtype);
  const Layout& layout = *view.layout;
  for (int axis = 0; axis < layout.rank() && !view.size_is_incidental; ++axis)
    out << " " << layout.size(axis) << ":" << layout.stride(axis);
  out << " @" << (1 << std::countr_zero(view.begin | telling_alignment));
  out.append();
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
  Part out(stream.problem);
  out << "\nmath " << to_string(math);
  if (stream.device.kind == DeviceKind::cpu) out << "; threads " << stream.threads;
  out.append();
  for (const Option& option : checker.options()) write_option(stream.problem, option);
  for (const Footprint& view : stream.footprints()) {
    if (view.access != Access::scratch) write_view(stream.problem, view);
  }
  return stream.problem;
}

}  // namespace dlops::core
