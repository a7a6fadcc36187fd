#include "runtime/future.hpp"

#include "core/log.hpp"

namespace dlops::inline v1 {

void detail::Transfer::finish() const {
  if (landing) landing->land();  // first, so that it overlaps with the later chunks' copies
  if (end) end->wait();
}

detail::Transfer::~Transfer() {
  try {
    if (finishes_when_dropped) finish();
  } catch (const std::exception& failure) {
    core::log(LogLevel::debug, failure.what());  // the device has failed, or shut down
  }
  if (landing) landing->cancel();
}

bool Future<>::ready() const { return !transfer_ || !transfer_->end || transfer_->end->done(); }

void Future<>::get() const {
  if (!transfer_) return;
  transfer_->finish();
  const Stream& stream = transfer_->stream;
  if (stream.state().timeline && stream.state().serves_this_thread()) stream.check();
}

}  // namespace dlops::inline v1
