#include "tuning/choices.hpp"

#include <algorithm>

#include "tuning/problem.hpp"

namespace dlops::core {

namespace {

// Past either of these, only a problem that keeps coming back is timed.
constexpr int eager_contests = 64;
constexpr Seconds eager_time{30};
constexpr int meetings_to_earn = 32;
/// The counts start again after this many problems, so those that seldom return earn nothing.
constexpr std::size_t most_counted = 1024;

// Past any of these, none is.
constexpr int most_contests = 4096;
constexpr Seconds most_time{300};
constexpr std::size_t most_bytes = 2 << 20;

}  // namespace

const AnyKernel* Choices::winner(const std::string& problem) const {
  const std::scoped_lock lock(mutex_);
  const auto found = winners_.find(problem);
  return found == winners_.end() ? nullptr : found->second;
}

Choices::Winners Choices::winners() const {
  const std::scoped_lock lock(mutex_);
  return winners_;
}

bool Choices::remember(const std::string& problem, const AnyKernel& winner) {
  const std::scoped_lock lock(mutex_);
  if (quarantined_.contains({&winner, std::string(device_of(problem))})) return false;
  if (!winners_.contains(problem)) {
    if (bytes_ + problem.size() > most_bytes) return false;
    bytes_ += problem.size();
  }
  winners_[problem] = &winner;
  return true;
}

bool Choices::admits(const std::string& problem) {
  const std::scoped_lock lock(mutex_);
  if (contests_ >= most_contests || spent_ > most_time || bytes_ + problem.size() > most_bytes)
    return false;
  if (contests_ >= eager_contests || spent_ > eager_time) {
    if (meetings_.size() == most_counted) meetings_.clear();
    int& meetings = meetings_[std::hash<std::string>{}(problem)];
    if (++meetings < meetings_to_earn) return false;
    meetings = 0;
  }
  ++contests_;
  return true;
}

void Choices::add_time_spent(Seconds time) {
  const std::scoped_lock lock(mutex_);
  spent_ += time;
}

void Choices::quarantine(const AnyKernel& kernel, const std::string& device) {
  const std::scoped_lock lock(mutex_);
  quarantined_.emplace(&kernel, device);
  has_quarantines_ = true;
  std::erase_if(winners_, [&](const auto& choice) {
    const bool goes = choice.second == &kernel && device_of(choice.first) == device;
    if (goes) bytes_ -= choice.first.size();
    return goes;
  });
}

bool Choices::is_quarantined(const AnyKernel& kernel, const std::string& device) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(quarantined_, [&](const auto& each) {
    return each.first == &kernel && each.second == device;
  });
}

}  // namespace dlops::core
