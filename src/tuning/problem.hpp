#pragma once

#include <string>
#include <string_view>

#include "core/checker.hpp"
#include "core/stream_state.hpp"
#include "dlops/core/math.hpp"

namespace dlops::core {

/// The name of the stream's device.
const std::string& device_name_of(detail::StreamState& stream);

/// Names what decides the speed of a call that has just been checked: its device, and after a line
/// break its settings and layouts. Tuning files hold this text, so it must not change.
/// It lasts until the stream's next call.
const std::string& problem_of(detail::StreamState& stream, const Checker& checker, Math math);

inline std::string_view device_of(std::string_view problem) {
  return problem.substr(0, problem.find('\n'));
}

/// The alignment of a view that tells problems apart is at most this.
inline constexpr std::uintptr_t telling_alignment = 16;

}  // namespace dlops::core
