#pragma once

// What Policy::Fast has learnt by timing its kernels. See docs/tuning.md.

#include <string>

#include "dlops/core/version.hpp"

namespace dlops::inline v1 {

/// Writes the choices to a file, which it replaces atomically. Throws InvalidArgument if it cannot.
DLOPS_API void save_tuning(const std::string& path);

/// Adds a file's choices. If the file is missing, damaged, or from another device or other versions
/// of its back end's libraries, it warns, adds nothing and returns false.
DLOPS_API bool load_tuning(const std::string& path);

/// Forgets every choice and quarantine.
DLOPS_API void clear_tuning();

}  // namespace dlops::inline v1
