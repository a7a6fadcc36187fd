#include <fmt/core.h>
#include <spdlog/version.h>

#include "core/backend.hpp"

namespace dlops::inline v1 {

std::vector<LibraryVersion> library_versions() {
  const auto dotted = [](int number) {
    return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
  };
  std::vector<LibraryVersion> libraries;
  core::cuda_backend.list_libraries(libraries);
  core::cpu_backend.list_libraries(libraries);
  libraries.push_back({"fmt", dotted(FMT_VERSION)});
  libraries.push_back({"spdlog", dotted(SPDLOG_VERSION)});
  return libraries;
}

}  // namespace dlops::inline v1
