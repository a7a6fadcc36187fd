#pragma once

// A seeded mix of ops and transfers that leans on both pools. The tests use it too.

#include <algorithm>
#include <array>
#include <deque>
#include <dlops/dlops.hpp>
#include <future>
#include <random>
#include <vector>

namespace benchmarks {

/// Nothing in it waits for the stream except to read old futures, so a block that was reused too
/// early would change the result.
class MixedWork {
 public:
  MixedWork(dlops::Device device, std::uint64_t seed)
      : stream_(device, {.threads = 1}), side_(device, {.threads = 1}), random_(seed) {
    for (dlops::Tensor& tensor : live_) tensor = dlops::Tensor::zeros({1}, dtype, stream_);
  }

  /// Returns a hash of every value that it has read, on the device or the host.
  std::uint64_t run(std::int64_t operations) {
    for (std::int64_t done = 0; done < operations; ++done) {
      operate(live_[random_() % live_.size()]);
      read_futures(most_futures);
    }
    futures_.push_back(dlops::item_async<std::int64_t>(stream_, hash_));
    read_futures(0);
    return read_;
  }

 private:
  static constexpr dlops::DType dtype = dlops::DType::i64;
  static constexpr std::size_t most_futures = 16;

  void operate(dlops::Tensor& tensor) {
    const std::int64_t size = tensor.numel();
    const auto value = static_cast<std::int64_t>(random_() % 1'000'000);
    switch (random_() % 7) {
      case 0:
        tensor = dlops::Tensor{{1 + (value % (4 << (value % 11)))}, dtype, stream_};
        dlops::run(stream_, dlops::Fill{tensor, static_cast<double>(value)});
        break;
      case 1: {
        const std::vector<std::int64_t> pageable(size, value);
        dlops::upload(stream_, dlops::ConstTensorView{pageable.data(), {size}}, tensor);
        break;
      }
      case 2: {
        const dlops::Tensor pinned = dlops::Tensor::pinned({size}, dtype, stream_.device());
        std::fill_n(pinned.data<std::int64_t>(), size, value);
        static_cast<void>(dlops::upload_async(stream_, pinned, tensor));
        break;
      }
      case 3:
        futures_.push_back(
            dlops::item_async<std::int64_t>(stream_, tensor.slice(0, size - 1, size)));
        break;
      case 4: {
        // Made on one stream, read on another, and freed before that has happened.
        const dlops::Tensor brief{{size}, dtype, side_};
        dlops::run(side_, dlops::Fill{brief, static_cast<double>(value)});
        stream_.wait(side_.record());
        dlops::run(stream_, dlops::Copy{brief, tensor});
        break;
      }
      default:
        dlops::run(stream_, dlops::Checksum{.input = tensor, .out = hash_, .chain = true});
    }
  }

  void read_futures(std::size_t keep) {
    for (; futures_.size() > keep; futures_.pop_front())
      read_ = (31 * read_) + futures_.front().get();
  }

  dlops::Stream stream_, side_;
  std::mt19937_64 random_;
  dlops::Tensor hash_ = dlops::Tensor::zeros({}, dtype, stream_);
  std::array<dlops::Tensor, 8> live_;
  std::deque<dlops::Future<std::int64_t>> futures_;
  std::uint64_t read_ = 0;
};

/// Several of them, each with its own streams.
class MixedCrowd {
 public:
  MixedCrowd(dlops::Device device, int workers) {
    for (int seed = 0; seed < workers; ++seed) workers_.emplace_back(device, seed);
  }

  /// `async` gives each a thread, and `deferred` runs one after another.
  std::vector<std::uint64_t> run(std::int64_t operations_each, std::launch how) {
    std::vector<std::future<std::uint64_t>> running;
    for (MixedWork& work : workers_)
      running.push_back(std::async(how, &MixedWork::run, &work, operations_each));
    std::vector<std::uint64_t> results(running.size());
    std::ranges::transform(running, results.begin(), [](auto& each) { return each.get(); });
    return results;
  }

 private:
  std::deque<MixedWork> workers_;
};

}  // namespace benchmarks
