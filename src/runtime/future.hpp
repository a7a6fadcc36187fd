#pragma once

#include "dlops/runtime/future.hpp"
#include "runtime/staging.hpp"

namespace dlops::inline v1::detail {

/// What the copies of a Future share.
class Transfer {
 public:
  explicit Transfer(const Stream& on) : stream(on) {}
  ~Transfer();
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  void finish() const;

  Stream stream;
  core::SharedFence end;  ///< null on the CPU
  std::shared_ptr<core::Landing> landing;
  /// Whether it works on memory whose life only the caller knows.
  bool finishes_when_dropped = false;
};

}  // namespace dlops::inline v1::detail
