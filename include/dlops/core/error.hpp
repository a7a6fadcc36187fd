#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>

#include "dlops/core/version.hpp"

namespace dlops::inline v1 {

/// The base of dlops's exceptions. A standard container, such as `to_vector`'s, throws its own.
class DLOPS_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument is wrong. The call has changed nothing, unless only a GPU could see the fault: see
/// Stream::check.
class DLOPS_API InvalidArgument : public Error {
 public:
  using Error::Error;
};

/// The call is valid, but no kernel takes it, or the kernel that was asked for does not.
class DLOPS_API Unsupported : public Error {
 public:
  using Error::Error;
};

/// An allocation failed. The library stays usable.
class DLOPS_API OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// A device is missing, or CUDA or a vendor library failed.
class DLOPS_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// A Safe call gave two different results: see set_verification. The hardware or the kernel is at
/// fault. It is thrown when an IndexError would be.
class DLOPS_API VerificationError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

/// An index stored in a tensor lies outside [0, limit). See Stream::check for when it is thrown.
class DLOPS_API IndexError : public Error {
 public:
  /// `unit` is what `limit` counts, such as "rows".
  IndexError(std::string_view op, std::string_view argument, std::int64_t position,
             std::int64_t value, std::int64_t limit, std::string_view unit);

  /// The lowest row-major position that holds a bad index.
  [[nodiscard]] std::int64_t position() const noexcept { return position_; }
  [[nodiscard]] std::int64_t value() const noexcept { return value_; }
  [[nodiscard]] std::int64_t limit() const noexcept { return limit_; }

 private:
  std::int64_t position_;
  std::int64_t value_;
  std::int64_t limit_;
};

}  // namespace dlops::inline v1
