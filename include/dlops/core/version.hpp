#pragma once

#include <string>
#include <string_view>
#include <vector>

#define DLOPS_API __attribute__((visibility("default")))

namespace dlops::inline v1 {

/// The release of the compiled library, as "major.minor.patch".
DLOPS_API std::string_view version() noexcept;

/// Names the arithmetic of docs/numerics.md. Equal versions give equal Safe results.
DLOPS_API int numerics_version() noexcept;

struct LibraryVersion {
  std::string name;
  std::string version;
};

/// The libraries that this build uses, and the CUDA driver if there is one.
DLOPS_API std::vector<LibraryVersion> library_versions();

}  // namespace dlops::inline v1
