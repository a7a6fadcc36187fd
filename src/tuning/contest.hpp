#pragma once

#include <span>

#include "core/call.hpp"
#include "tuning/choices.hpp"

namespace dlops::core {

/// Times `safe` and its `rivals` on a stand-in for a checked call, and returns the fastest whose
/// result agrees with that of `safe`. One that disagrees or throws is quarantined.
/// Null if there was no memory for it, or the call fails under `safe` too. The stream must be idle.
const AnyKernel* hold_contest(const Call& call, const AnyKernel& safe,
                              std::span<const AnyKernel* const> rivals, Choices& choices);

}  // namespace dlops::core
