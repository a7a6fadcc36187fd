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

/// Times two pieces of work in turns, after one run of each that is not timed. It gives the
/// second's median, and for the first that times the rounds' median ratio, in which the host's
/// drift cancels.
inline std::pair<double, double> median_host_times(const std::function<void()>& first,
                                                   const std::function<void()>& second,
                                                   int rounds) {
  first();
  second();
  std::vector<double> ratios, second_times;
  for (int round = 0; round < rounds; ++round) {
    const double first_time = microseconds_of(first);
    second_times.push_back(microseconds_of(second));
    ratios.push_back(first_time / second_times.back());
  }
  return {median(ratios) * median(second_times), median(second_times)};
}

}  // namespace benchmarks
