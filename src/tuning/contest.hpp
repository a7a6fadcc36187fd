#pragma once

#include <span>

#include "core/call.hpp"
#include "tuning/choices.hpp"

namespace dlops::core {

/// False if a stand-in for a call with these footprints would be too large.
bool can_hold_contest(std::span<const Footprint> footprints);

/// Times `safe` and its `rivals` on a stand-in for a checked call, and returns the fastest whose
/// result agrees with that of `safe`. One that disagrees or throws is quarantined.
/// Null if there was no memory for it, if the call fails under `safe` too, or if its result would
/// prove too little. The stream must be idle.
const AnyKernel* hold_contest(const Call& call, const AnyKernel& safe,
                              std::span<const AnyKernel* const> rivals, Choices& choices);

}  // namespace dlops::core
