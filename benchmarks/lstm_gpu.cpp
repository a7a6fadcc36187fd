// Both passes of the LSTM on the GPU, beside the fastest way that cuDNN has.

#include <sstream>

#include "common/cudnn_peer.hpp"
#include "common/program.hpp"

namespace benchmarks {
namespace {

constexpr std::array algorithms{std::pair{CUDNN_RNN_ALGO_STANDARD, "standard"},
                                std::pair{CUDNN_RNN_ALGO_PERSIST_STATIC, "static"},
                                std::pair{CUDNN_RNN_ALGO_PERSIST_DYNAMIC, "dynamic"},
                                std::pair{CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H, "small"}};

struct Way {
  std::string name;
  std::shared_ptr<const CudnnPeer> peer;
  Replay timer;
  double first_us;
};

/// Each algorithm that gives dlops's results, called directly and as a graph. The others are named
/// in `left_out`, since a peer that is missing would flatter the ratio.
std::vector<Way> ways_of_cudnn(const dlops::Stream& stream, const LstmShape& shape,
                               const LstmCase& lstm, const Replay& ours, double graph_us,
                               std::string& left_out) {
  std::vector<Way> ways;
  for (const auto& [algorithm, word] : algorithms) {
    std::shared_ptr<const CudnnPeer> peer;
    for (const bool as_graph : {false, true}) {
      const std::string name = word + std::string(as_graph ? " as a graph" : "");
      try {
        if (!as_graph) peer = std::make_shared<CudnnPeer>(stream, shape, lstm.op(), algorithm);
        const auto work = [peer] { peer->run(); };
        const Replay timer =
            as_graph ? Replay{stream, work, graph_us} : Replay::without_graph(stream, work);
        peer->clear_results();
        ours.launch();
        const double first_us = timer.median_time(3);
        peer->check_results();
        ways.push_back({name, peer, timer, first_us});
      } catch (const std::runtime_error& failure) {
        left_out += "\n  not " + name + ": " + failure.what();
        cudaGetLastError();
        break;
      }
    }
  }
  if (ways.empty()) throw std::runtime_error("no peer for " + shape.name() + left_out);
  return ways;
}

Row compare(const dlops::Stream& stream, const LstmShape& shape, const Flags& flags) {
  const LstmCase lstm{stream, shape, flags.dtype};
  const auto both_passes = [&] {
    lstm.forward();
    lstm.backward();
  };
  const Replay ours{stream, both_passes, flags.graph_us()};
  std::string left_out;
  const Way fastest = std::ranges::min(
      ways_of_cudnn(stream, shape, lstm, ours, flags.graph_us(), left_out), {}, &Way::first_us);
  const auto [our_us, their_us] = median_times(ours, fastest.timer, flags.rounds);

  std::ostringstream note;
  note.precision(4);
  note << fastest.name << "; " << dlops::explain(stream, lstm.op()).chosen.value().name
       << ", forward " << Replay{stream, [&] { lstm.forward(); }, flags.graph_us()}.median_time(3)
       << "; saved state over reserve "
       << static_cast<double>(sizeof(float) * dlops::saved_size(lstm.op().forward)) /
              static_cast<double>(fastest.peer->reserve_bytes());
  return {shape.name(), our_us, their_us,
          note.str() + beside_safe(stream, ours, both_passes, flags.rounds) + left_out};
}

void run(const Flags& flags, Report& report) {
  const dlops::Stream stream{dlops::Device::cuda(0)};
  report.device =
      dlops::device_name(stream.device()) + ", cuDNN " + std::to_string(cudnnGetVersion());
  for (const LstmShape& shape : flags.lstm_shapes) {
    Row row = compare(stream, shape, flags);
    row.in_summary = flags.sweeps || (!shape.ragged && shape.projection == 0);
    report.add(row);
  }
}

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) {
  return benchmarks::run_program(argc, argv,
                                 {.description = "Times the LSTM on the GPU beside cuDNN.",
                                  .peer = "cuDNN",
                                  .shapes = benchmarks::Shapes::lstm,
                                  .takes_dtype = true},
                                 benchmarks::run);
}
