// What the runtime costs in a training loop: verification's time, CUDA's slow calls, and memory.

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>

#include "common/cuda_calls.hpp"
#include "common/host_clock.hpp"
#include "common/mixed_work.hpp"
#include "common/mlp.hpp"
#include "common/optimizer.hpp"
#include "common/program.hpp"

namespace benchmarks {
namespace {

using dlops::DType;
using dlops::MemoryPool;
using dlops::Stream;
using dlops::Tensor;

constexpr std::int64_t inputs = 784, classes = 10;

/// train_mlp's step, with dropout, clipping and AdamW.
class Classifier {
 public:
  Classifier(const Stream& on, std::int64_t batch, std::int64_t width)
      : stream(on),
        x({batch, inputs}, DType::f32, stream),
        loss({}, DType::f32, stream),
        labels_(Tensor::zeros({batch}, DType::i64, stream)),
        model_(stream, {inputs, width, width, classes}, batch, 1),
        optimizer_(stream, model_.parameters(), 0.01) {
    dlops::run(stream, dlops::FillNormal{.out = x});
    optimizer_.set_learning_rate(1e-4);
  }

  void step() {
    const dlops::ConstTensorView logits = model_.forward(x, {0.1, optimizer_.steps_taken()});
    dlops::run(stream, dlops::CrossEntropy{.logits = logits,
                                           .target = labels_,
                                           .loss = loss,
                                           .grad_logits = model_.grad_output()});
    model_.backward();
    optimizer_.step();
  }

  Stream stream;
  Tensor x, loss;

 private:
  Tensor labels_;
  examples::Mlp model_;
  examples::Optimizer optimizer_;
};

Row time_verification(const Stream& stream, std::int64_t batch, std::int64_t width, int rounds) {
  constexpr int steps = 200;
  Classifier classifier{stream, batch, width};
  // A small step's time is the host's, which is noisy, so it gets more rounds.
  rounds *= static_cast<int>(std::max<std::int64_t>(1, (1 << 19) / (batch * width)));
  const auto training_at = [&](double fraction) {
    return [&, fraction] {
      dlops::set_verification(fraction);
      for (int step = 0; step < steps; ++step) classifier.step();
      stream.synchronize();
    };
  };
  const auto [verified, plain] = median_host_times(training_at(0.01), training_at(0), rounds);
  return {fmt::format("1 in 100 verified, {} x {}", batch, width), verified / steps, plain / steps,
          fmt::format("{:+.1f}% on no verification", 100 * ((verified / plain) - 1))};
}

std::string slow_ones(const std::map<std::string, int>& calls) {
  constexpr std::array slow{"Alloc", "Free", "Register", "Create", "Synchronize"};
  std::string found;
  int all = 0;
  for (const auto& call : calls) {
    const auto is_named = [&](const char* part) {
      return call.first.find(part) != std::string::npos;
    };
    all += call.second;
    if (std::ranges::any_of(slow, is_named) || (is_named("Memcpy") && !is_named("Async")))
      found += fmt::format(", {} {}", call.second, call.first);
  }
  return fmt::format("{} calls{}", all, found.empty() ? ", none that allocates or waits" : found);
}

/// A whole step takes a batch, trains, and asks for the loss, which it reads once that is there.
void count_calls_in_warm_steps(const Stream& stream, bool replays) {
  constexpr int steps = 1000;
  Classifier classifier{stream, 128, 256};
  const dlops::Graph graph = dlops::Graph::capture(stream, [&] { classifier.step(); });
  dlops::Prefetcher batches{stream, {{classifier.x.shape()}}, [](const dlops::HostBatch& batch) {
                              std::fill_n(batch.tensors[0].data<float>(), batch.tensors[0].numel(),
                                          0.5F);
                              return true;
                            }};
  std::deque<dlops::Future<float>> losses;
  const auto train = [&] {
    for (int step = 0; step < steps; ++step) {
      dlops::run(stream, dlops::Copy{batches.next().value()[0], classifier.x});
      replays ? graph.replay() : classifier.step();
      losses.push_back(dlops::item_async<float>(stream, classifier.loss));
      for (; !losses.empty() && losses.front().ready(); losses.pop_front()) {
        if (!std::isfinite(losses.front().get())) throw std::runtime_error("a loss is not finite");
      }
    }
  };
  train();
  const CudaCalls calls = cuda_calls_in(train);
  fmt::print("{} warm {} steps: {}\n  the prefetcher's thread: {}\n", steps,
             replays ? "replayed" : "direct", slow_ones(calls.on_this_thread),
             slow_ones(calls.on_others));
}

double mebibytes(std::size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

std::size_t resident_bytes() {
  std::size_t size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

void watch_memory_of_threads(dlops::Device gpu) {
  constexpr int threads = 8, parts = 5, operations = 20'000;
  const MemoryPool device = MemoryPool::of(gpu), pinned = MemoryPool::pinned(gpu);
  device.trim();
  pinned.trim();
  MixedCrowd together{gpu, threads}, serial{dlops::Device::cpu(), threads};
  for (int part = 1; part <= parts; ++part) {
    if (together.run(operations, std::launch::async) !=
        serial.run(operations, std::launch::deferred))
      throw std::runtime_error("the threads' results are not the serial ones");
    fmt::print(
        "{} threads after {} operations each: serial results; MiB of the device {:.0f}, "
        "pinned {:.0f}, resident {:.1f}\n",
        threads, part * operations, mebibytes(device.stats().reserved),
        mebibytes(pinned.stats().reserved), mebibytes(resident_bytes()));
  }
}

void measure_large_pinned_buffer(dlops::Device gpu) {
  constexpr std::int64_t bytes = (std::int64_t{81} << 30) / 10;
  const MemoryPool pool = MemoryPool::pinned(gpu);
  if (pool.stats().cap < 2 * bytes) return;
  const std::size_t reserved = pool.stats().reserved, resident = resident_bytes();
  const Tensor buffer = Tensor::pinned({bytes / 4}, DType::f32, gpu);
  dlops::run(Stream{}, dlops::Fill{buffer});
  fmt::print("a pinned buffer of {:.0f} MiB: reserved {:.0f}, resident {:.0f}\n", mebibytes(bytes),
             mebibytes(pool.stats().reserved - reserved), mebibytes(resident_bytes() - resident));
}

void run(const Flags& flags, Report& report) {
  const Stream stream{dlops::Device::cuda(0)};
  report.device = dlops::device_name(stream.device());
  for (const auto& [batch, width] : {std::pair{128, 256}, {1024, 1024}, {1024, 4096}})
    report.add(time_verification(stream, batch, width, flags.rounds));
  watch_memory_of_threads(stream.device());
  measure_large_pinned_buffer(stream.device());
  // Last, since CUPTI leaves CUDA's calls slower.
  for (const bool replays : {false, true}) count_calls_in_warm_steps(stream, replays);
  fmt::print("synchronize, for comparison: {}\n",
             slow_ones(cuda_calls_in([&] { stream.synchronize(); }).on_this_thread));
}

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) {
  return benchmarks::run_program(argc, argv,
                                 {.description = "Measures what the runtime costs on the GPU.",
                                  .peer = "without",
                                  .shapes = benchmarks::Shapes::none},
                                 benchmarks::run);
}
