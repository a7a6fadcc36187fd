#pragma once

// How the training programs start and end.

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <dlops/dlops.hpp>
#include <exception>
#include <stdexcept>

#include "common/flags.hpp"

namespace examples {

inline dlops::Stream open_stream(const Flags& flags) {
  if (flags.policy) dlops::set_policy(*flags.policy);
  if (flags.math) dlops::set_math(*flags.math);
  dlops::Stream stream{flags.device, {.threads = flags.threads}};
  fmt::print("device: {}, threads: {}, policy: {}, dtype: {}, math: {}\n",
             dlops::device_name(stream.device()), stream.threads(),
             dlops::to_string(dlops::current_policy()), dlops::to_string(flags.dtype),
             dlops::to_string(dlops::current_math()));
  return stream;
}

/// Only f16 skips steps. `taken` is the optimizer's count, of the `steps` that it was given.
inline void report_skipped(const dlops::Stream& stream, const Flags& flags, std::int64_t steps,
                           const dlops::ConstTensorView& taken) {
  if (flags.dtype != dlops::DType::f16) return;
  fmt::print("steps skipped for overflow: {}\n",
             steps - dlops::item_async<std::int64_t>(stream, taken).get());
}

/// Prints the checksum that `train` returns, or what it throws. Returns the exit status.
template <class Train>
int run_program(const char* name, const Train& train) {
  try {
    fmt::print("weights checksum: {:016x}\n", train());
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw std::runtime_error("cannot write to standard output");
  } catch (const std::exception& error) {
    std::fflush(stdout);
    fmt::print(stderr, "{}: {}\n", name, error.what());
    return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}

}  // namespace examples
