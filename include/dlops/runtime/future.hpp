#pragma once

#include <memory>
#include <utility>

#include "dlops/core/version.hpp"

namespace dlops::inline v1 {

namespace detail {
class Transfer;
}  // namespace detail

template <class T = void>
class Future;

/// A transfer in progress. Copies refer to the same one, and any thread may use them. If it still
/// reads or writes the caller's own memory, other than a `Tensor::pinned` that it uploads,
/// destroying the last copy finishes it.
template <>
class DLOPS_API Future<void> {
 public:
  /// A transfer that has finished.
  Future() = default;
  /// For dlops's own use.
  explicit Future(std::shared_ptr<detail::Transfer> transfer) : transfer_(std::move(transfer)) {}

  /// Whether `get` would return without waiting for the device.
  [[nodiscard]] bool ready() const;

  /// Finishes the transfer, and then does its stream's `check`. It may be called again.
  void get() const;

 private:
  std::shared_ptr<detail::Transfer> transfer_;
};

/// A download that keeps its own result. Destroying it never waits.
template <class T>
class Future {
 public:
  /// For dlops's own use.
  Future(Future<> transfer, std::shared_ptr<const T> result)
      : result_(std::move(result)), transfer_(std::move(transfer)) {}

  // Declared so that a move copies, and every Future has a result.
  Future(const Future&) = default;
  Future& operator=(const Future&) = default;
  ~Future() = default;

  [[nodiscard]] bool ready() const { return transfer_.ready(); }

  [[nodiscard]] T get() const {
    transfer_.get();
    return *result_;
  }

 private:
  std::shared_ptr<const T> result_;
  Future<> transfer_;
};

}  // namespace dlops::inline v1
