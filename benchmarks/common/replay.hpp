#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <dlops/dlops.hpp>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/median.hpp"

namespace benchmarks {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

inline cudaStream_t native(const dlops::Stream& stream) {
  return static_cast<cudaStream_t>(stream.native_handle());
}

using Graph = std::shared_ptr<CUgraph_st>;

inline Graph capture(const dlops::Stream& stream, const std::function<void()>& work) {
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(native(stream), cudaStreamCaptureModeGlobal));
  try {
    work();
  } catch (...) {
    cudaStreamEndCapture(native(stream), &graph);
    throw;
  }
  check(cudaStreamEndCapture(native(stream), &graph));
  return {graph, cudaGraphDestroy};
}

/// Times GPU work as a CUDA graph that repeats it, so that the host's speed plays no part.
class Replay {
 public:
  Replay(const dlops::Stream& stream, const std::function<void()>& work, double graph_us = 2000)
      : Replay(stream) {
    constexpr int most_repeats = 100;
    work();
    repeats_ = std::clamp(static_cast<int>(graph_us / elapsed_us(work)), 1, most_repeats);
    const Graph graph = capture(stream, [&] {
      for (int repeat = 0; repeat < repeats_; ++repeat) work();
    });
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiate(&executable, graph.get(), 0));
    launch_ = [owned = std::shared_ptr<CUgraphExec_st>(executable, cudaGraphExecDestroy), stream] {
      check(cudaGraphLaunch(owned.get(), native(stream)));
    };
  }

  /// For a peer that may be faster without one.
  static Replay without_graph(const dlops::Stream& stream, const std::function<void()>& work) {
    Replay direct{stream};
    direct.launch_ = work;
    return direct;
  }

  void launch() const { launch_(); }

  /// Microseconds for the work, once.
  [[nodiscard]] double time() const {
    launch_();  // keeps the GPU busy while the timed launch is enqueued
    return elapsed_us(launch_) / repeats_;
  }

  [[nodiscard]] double median_time(int rounds) const {
    std::vector<double> times(rounds);
    std::ranges::generate(times, [&] { return time(); });
    return median(times);
  }

 private:
  using Event = std::shared_ptr<CUevent_st>;

  explicit Replay(const dlops::Stream& stream)
      : stream_(stream), start_(new_event()), stop_(new_event()) {}

  static Event new_event() {
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event));
    return {event, cudaEventDestroy};
  }

  [[nodiscard]] double elapsed_us(const std::function<void()>& work) const {
    check(cudaEventRecord(start_.get(), native(stream_)));
    work();
    check(cudaEventRecord(stop_.get(), native(stream_)));
    check(cudaEventSynchronize(stop_.get()));
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()));
    return 1000.0 * milliseconds;
  }

  dlops::Stream stream_;
  Event start_, stop_;
  std::function<void()> launch_;
  int repeats_ = 1;
};

/// In turns, so that both meet the same clocks and temperature.
inline std::pair<double, double> median_times(const Replay& first, const Replay& second,
                                              int rounds) {
  std::vector<double> first_times, second_times;
  for (int round = 0; round < rounds; ++round) {
    first_times.push_back(first.time());
    second_times.push_back(second.time());
  }
  return {median(first_times), median(second_times)};
}

/// Under the Fast policy, a note of how `timed` compares with the same work under Safe.
inline std::string beside_safe(const dlops::Stream& stream, const Replay& timed,
                               const std::function<void()>& work, int rounds) {
  if (dlops::current_policy() == dlops::Policy::Safe) return {};
  const dlops::ScopedPolicy safe{dlops::Policy::Safe};
  const auto [fast_us, safe_us] = median_times(timed, Replay{stream, work}, rounds);
  return "; Safe over Fast " + std::to_string(safe_us / fast_us);
}

}  // namespace benchmarks
