#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

namespace dlops::core {

struct AnyKernel;

using Seconds = std::chrono::duration<double>;

/// What Fast has learnt about one list of kernels, into which it points. A problem is the text of
/// `problem_of`. It is thread-safe.
class Choices {
 public:
  using Winners = std::unordered_map<std::string, const AnyKernel*>;

  /// Null if the problem is new.
  [[nodiscard]] const AnyKernel* winner(const std::string& problem) const;
  [[nodiscard]] Winners winners() const;
  /// False if there is no room, or the kernel has been quarantined there.
  bool remember(const std::string& problem, const AnyKernel& winner);

  /// Counts a meeting with a new problem, and says whether it has earned a contest.
  bool admits(const std::string& problem);
  void add_time_spent(Seconds time);

  /// Also forgets the problems that it has won there.
  void quarantine(const AnyKernel& kernel, const std::string& device);
  [[nodiscard]] bool has_quarantines() const { return has_quarantines_; }
  [[nodiscard]] bool is_quarantined(const AnyKernel& kernel, const std::string& device) const;

 private:
  mutable std::mutex mutex_;
  Winners winners_;
  std::size_t bytes_ = 0;  ///< of the problems in `winners_`
  int contests_ = 0;
  Seconds spent_{};
  std::unordered_map<std::size_t, int> meetings_;  ///< by the problem's hash
  std::set<std::pair<const AnyKernel*, std::string>> quarantined_;
  std::atomic<bool> has_quarantines_ = false;
};

}  // namespace dlops::core
