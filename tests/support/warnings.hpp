#pragma once

#include <string>
#include <vector>

#include "dlops/dlops.hpp"

namespace dlops::test {

/// Collects the library's warnings until the end of the scope.
struct Warnings : std::vector<std::string> {
  Warnings() {
    set_log_callback([this](LogLevel level, std::string_view message) {
      if (level == LogLevel::warn) emplace_back(message);
    });
  }
  ~Warnings() { set_log_callback({}); }
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
};

}  // namespace dlops::test
