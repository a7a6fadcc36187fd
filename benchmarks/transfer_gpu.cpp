// Transfers beside CUDA's own calls: their rates, how long asking takes, and their overlap with
// compute.

#include <fmt/core.h>

#include <numeric>

#include "common/host_clock.hpp"
#include "common/program.hpp"
#include "common/replay.hpp"

namespace benchmarks {
namespace {

using dlops::DType;
using dlops::Stream;
using dlops::Tensor;

constexpr std::int64_t mebibyte = 1 << 20;

void require(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

/// Each copy is waited for. The peer is cudaMemcpyAsync on pinned memory, and else cudaMemcpy.
void time_copies(const Stream& stream, std::int64_t mebibytes, bool pinned, int rounds,
                 Report& report) {
  const std::int64_t bytes = mebibytes * mebibyte;
  const dlops::Dims shape{bytes / 4};
  const Tensor device{shape, DType::i32, stream};
  const Tensor host = pinned ? Tensor::pinned(shape, DType::i32, stream.device())
                             : Tensor{shape, DType::i32, Stream{}};
  std::iota(host.data<std::int32_t>(), host.data<std::int32_t>() + host.numel(), 0);
  const std::uint64_t wanted = dlops::checksum(Stream{}, host);
  const std::int64_t repeats = std::max<std::int64_t>(1, 128 / mebibytes);

  for (const bool up : {true, false}) {
    const Tensor& from = up ? host : device;
    const Tensor& to = up ? device : host;
    const auto ours = [&] {
      up ? dlops::upload_async(stream, host, device).get() : dlops::download(stream, device, host);
    };
    const auto theirs = [&] {
      check(pinned
                ? cudaMemcpyAsync(to.data(), from.data(), bytes, cudaMemcpyDefault, native(stream))
                : cudaMemcpy(to.data(), from.data(), bytes, cudaMemcpyDefault));
      check(cudaStreamSynchronize(pinned ? native(stream) : nullptr));
    };
    dlops::run(up ? stream : Stream{}, dlops::Fill{to});
    ours();
    require(dlops::checksum(up ? stream : Stream{}, to) == wanted, "a copy is wrong");
    const auto repeated = [=](const std::function<void()>& copy) {
      return [=] {
        for (std::int64_t repeat = 0; repeat < repeats; ++repeat) copy();
      };
    };
    auto [our_us, their_us] = median_host_times(repeated(ours), repeated(theirs), rounds);
    our_us /= static_cast<double>(repeats);
    their_us /= static_cast<double>(repeats);
    report.add(
        {fmt::format("{} {} MiB {}", pinned ? "pinned" : "pageable", mebibytes, up ? "up" : "down"),
         our_us, their_us, fmt::format("{:.1f} GB/s", static_cast<double>(bytes) / our_us / 1000)});
  }
}

/// A product of `rows` by 1,024 inputs whose width makes it last about `target_us`.
class SizedLayer {
 public:
  static constexpr std::int64_t inputs = 1024;

  SizedLayer(const Stream& stream, const dlops::ConstTensorView& x, double target_us)
      : stream_(stream) {
    double outputs = 1024;
    for (int attempt = 0; attempt < 4; ++attempt) {
      const auto width = 32 * std::max<std::int64_t>(1, std::llround(outputs / 32));
      weight_ = Tensor::zeros({width, inputs}, DType::f32, stream);
      y_ = Tensor{{x.size(0), width}, DType::f32, stream};
      microseconds = Replay{stream, [&] { run(x); }}.median_time(3);
      outputs = static_cast<double>(width) * target_us / microseconds;
    }
  }

  void run(const dlops::ConstTensorView& x) const {
    dlops::run(stream_, dlops::DenseForward{.x = x, .weight = weight_, .y = y_});
  }

  double microseconds = 0;

 private:
  Stream stream_;
  Tensor weight_, y_;
};

/// The peer is the longer of the raw copy and the compute, each alone. The producer only stamps its
/// batches, so that the bus is timed and not the host's memory.
Row time_prefetched_loop(const Stream& stream, std::int64_t mebibytes, int rounds) {
  constexpr int steps = 100;
  const std::int64_t bytes = mebibytes * mebibyte;
  const dlops::Dims shape{bytes / 4 / SizedLayer::inputs, SizedLayer::inputs};
  const Tensor x = Tensor::zeros(shape, DType::f32, stream);
  const Tensor host = Tensor::pinned(shape, DType::f32, stream.device());
  dlops::run(Stream{}, dlops::Fill{host});
  const double copy_us = Replay{
      stream, [&] {
        check(
            cudaMemcpyAsync(x.data(), host.data(), bytes, cudaMemcpyHostToDevice, native(stream)));
      }}.median_time(rounds);
  const SizedLayer layer{stream, x, copy_us};

  dlops::Prefetcher prefetcher{stream, {{shape}}, [](const dlops::HostBatch& batch) {
                                 *batch.tensors[0].data<float>() = static_cast<float>(batch.index);
                                 return true;
                               }};
  dlops::ConstTensorView batch;
  std::vector<dlops::Event> ends;
  for (int round = 0; round <= rounds; ++round) {
    for (int step = 0; step < steps; ++step) layer.run(batch = prefetcher.next().value()[0]);
    ends.push_back(stream.record({.timed = true}));
  }
  require(dlops::item_async<float>(stream, batch.slice(0, 0, 1).slice(1, 0, 1)).get() ==
              static_cast<float>(((rounds + 1) * steps) - 1),
          "the last batch is wrong");
  std::vector<double> times(rounds);
  for (int round = 0; round < rounds; ++round)
    times[round] = 1e6 * dlops::elapsed(ends[round], ends[round + 1]).count() / steps;
  return {fmt::format("prefetched loop, {} MiB a batch", mebibytes), median(times),
          std::max(copy_us, layer.microseconds),
          fmt::format("copy {:.0f}, compute {:.0f}", copy_us, layer.microseconds)};
}

/// The 99th percentile of asking for four bytes. The peer copies to pageable memory.
Row time_requests_behind_kernel(const Stream& stream) {
  constexpr int kernels = 100, requests = 10;
  const Tensor x = Tensor::zeros({32768, SizedLayer::inputs}, DType::f32, stream);
  const SizedLayer layer{stream, x, 50'000};
  const Tensor loss{{}, DType::f32, stream};
  dlops::run(stream, dlops::Fill{loss, 7});
  std::vector<double> times;
  for (int kernel = 0; kernel < kernels; ++kernel) {
    std::vector<dlops::Future<float>> futures;
    futures.reserve(requests);
    layer.run(x);
    for (int request = 0; request < requests; ++request)
      times.push_back(
          microseconds_of([&] { futures.push_back(dlops::item_async<float>(stream, loss)); }));
    require(!futures.front().ready(), "the kernel ended before the requests had been made");
    for (const auto& future : futures) require(future.get() == 7, "a download is wrong");
  }
  layer.run(x);
  float value = 0;
  const double peer_us = microseconds_of([&] {
    check(cudaMemcpyAsync(&value, loss.data(), sizeof value, cudaMemcpyDefault, native(stream)));
  });
  stream.synchronize();
  std::ranges::sort(times);
  return {"asking for 4 bytes, 99th percentile", times[times.size() * 99 / 100], peer_us,
          fmt::format("behind {:.0f} ms; median {:.1f}, most {:.0f}", layer.microseconds / 1000,
                      median(times), times.back()),
          /*in_summary=*/false};
}

void run(const Flags& flags, Report& report) {
  const Stream stream{dlops::Device::cuda(0)};
  report.device = dlops::device_name(stream.device());
  report.add(time_requests_behind_kernel(stream));
  for (const std::int64_t mebibytes : {8, 64})
    report.add(time_prefetched_loop(stream, mebibytes, flags.rounds));
  for (const bool pinned : {true, false}) {
    for (const std::int64_t mebibytes : {1, 16, 128, 1024})
      time_copies(stream, mebibytes, pinned, flags.rounds, report);
  }
}

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) {
  return benchmarks::run_program(argc, argv,
                                 {.description = "Times transfers beside CUDA's own calls.",
                                  .peer = "CUDA",
                                  .shapes = benchmarks::Shapes::none},
                                 benchmarks::run);
}
