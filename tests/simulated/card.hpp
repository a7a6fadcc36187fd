#pragma once

#include <cstdlib>
#include <string_view>

namespace dlops::test {

inline constexpr std::string_view simulated_bus_id = "0000:3B:00.0";

/// The environment variable CARD says what state the simulated GPU's memory is in.
inline bool card_is(std::string_view kind) {
  const char* const card = std::getenv("CARD");
  return card != nullptr && card == kind;
}

}  // namespace dlops::test
