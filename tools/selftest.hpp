#pragma once

#include <cstdint>
#include <dlops/core/device.hpp>
#include <vector>

namespace command {

/// The command's exit status.
enum class Status : std::uint8_t { success = 0, mismatch = 1, error = 2 };

/// Gives every Safe kernel of the devices each problem that it takes, and prints what came of it.
/// The devices work at the same time, each until its first pass that ends after `seconds`.
Status selftest(const std::vector<dlops::Device>& devices, double seconds);

}  // namespace command
