#pragma once

#include "dlops/core/version.hpp"

namespace dlops::inline v1 {

/// Computes this fraction of each stream's uncaptured Safe calls twice, and compares the results
/// bit for bit. A difference is a VerificationError. It overrides the environment variable
/// DLOPS_VERIFY. The default is 0.
DLOPS_API void set_verification(double fraction);
DLOPS_API double verification();

}  // namespace dlops::inline v1
