#pragma once

#include <cstdint>
#include <dlops/core/device.hpp>
#include <dlops/core/dtype.hpp>
#include <dlops/core/math.hpp>
#include <dlops/core/policy.hpp>
#include <optional>
#include <string>

namespace examples {

/// What the training programs share.
struct Flags {
  dlops::Device device{};
  /// Absent, the library's default holds, and with it DLOPS_POLICY.
  std::optional<dlops::Policy> policy{};
  /// The same, with DLOPS_MATH.
  std::optional<dlops::Math> math{};
  dlops::DType dtype = dlops::DType::f32;
  int threads = 0;
  std::int64_t epochs = 1;
  std::optional<std::int64_t> steps{};
  std::uint64_t seed = 0;
  bool synthetic = false;
};

struct MlpFlags : Flags {
  std::string data = "/usr/share/datasets/fashion-mnist";
};

struct LmFlags : Flags {
  std::string text{};
  std::optional<std::string> checkpoint{};
  std::int64_t checkpoint_seconds = 10;
  std::int64_t hidden = 512;
  std::int64_t layers = 2;
};

/// These end the process after --help, or after a message about a bad flag.
MlpFlags parse_mlp_flags(int argc, const char* const* argv);
LmFlags parse_lm_flags(int argc, const char* const* argv);

}  // namespace examples
