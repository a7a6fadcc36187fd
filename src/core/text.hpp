#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace dlops::core {

/// ASCII only, so that the host program's locale has no say.
inline std::string lowercase(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  });
  return result;
}

/// In quotes, with control characters escaped, so that a user's text cannot forge a log line.
std::string in_quotes(std::string_view text);

/// Empty if the variable is not set.
std::string_view environment(const char* name);

}  // namespace dlops::core
