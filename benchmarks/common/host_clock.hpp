#pragma once

#include <chrono>
#include <functional>
#include <utility>
#include <vector>

#include "common/median.hpp"

namespace benchmarks {

/// By the host's clock.
inline double microseconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

/// The medians of two pieces of work, in turns, after one run of each that is not timed.
inline std::pair<double, double> median_host_times(const std::function<void()>& first,
                                                   const std::function<void()>& second,
                                                   int rounds) {
  first();
  second();
  std::vector<double> first_times, second_times;
  for (int round = 0; round < rounds; ++round) {
    first_times.push_back(microseconds_of(first));
    second_times.push_back(microseconds_of(second));
  }
  return {median(first_times), median(second_times)};
}

}  // namespace benchmarks
