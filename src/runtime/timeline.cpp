#include "runtime/timeline.hpp"

#include <algorithm>

namespace dlops::core {

namespace {

/// Asking whether a fence is done costs more than recording it, so it is not done every time.
constexpr Ticket fences_between_polls = 16;

}  // namespace

void Timeline::pass_finished_fences(Ticket up_to) {
  while (reached_ < up_to && !fences_.empty() && fences_.front().second->done()) {
    reached_ = fences_.front().first;
    fences_.pop_front();
  }
}

bool Timeline::reached(Ticket ticket) {
  const std::scoped_lock lock(mutex_);
  if (!fences_.empty() && fences_.back().first >= ticket) pass_finished_fences(ticket);
  return reached_ >= ticket;
}

SharedFence Timeline::add_fence(bool timed) {
  if (upcoming_ % fences_between_polls == 0) pass_finished_fences(last_ticket);
  // The number first: a ticket that is drawn from now on may stand for work after the fence.
  const Ticket covered = upcoming_++;
  wanted_ = false;
  return fences_.emplace_back(covered, stream_->new_fence(timed)).second;
}

SharedFence Timeline::record(bool timed) {
  const std::scoped_lock lock(mutex_);
  return add_fence(timed);
}

SharedFence Timeline::fence_for(Ticket ticket, Request request) {
  const std::scoped_lock lock(mutex_);
  if (reached_ >= ticket) return nullptr;
  const auto found =
      std::ranges::partition_point(fences_, [&](const auto& each) { return each.first < ticket; });
  if (found != fences_.end()) return found->second;
  const bool may_record = request == Request::urgent || last_thread_ == std::this_thread::get_id();
  wanted_ = stream_ == nullptr || !may_record || !stream_->can_take_fence();
  if (wanted_) return nullptr;
  // Even an idle stream takes a moment to pass a fence, and a trim does not wait for that.
  const Ticket covered = upcoming_++;
  if (!stream_->idle()) return add_fence(false);
  reached_ = covered;
  fences_.clear();
  return nullptr;
}

void Timeline::arrive(Ticket ticket) {
  const std::scoped_lock lock(mutex_);
  reached_ = std::max(reached_, ticket);
  while (!fences_.empty() && fences_.front().first <= reached_) fences_.pop_front();
}

void Timeline::set_stream(detail::StreamState* stream) {
  const std::scoped_lock lock(mutex_);
  stream_ = stream;
}

void Timeline::end(SharedFence last) {
  if (!last) {
    arrive(last_ticket);
    return;
  }
  const std::scoped_lock lock(mutex_);
  fences_.emplace_back(last_ticket, std::move(last));
}

}  // namespace dlops::core
