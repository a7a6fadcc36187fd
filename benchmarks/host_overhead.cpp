// The host's time for a warm call, beside a budget of 1 µs plus 50 ns for each view. On the CPU it
// includes computing a tiny problem. On a GPU the time of its bare launches is taken off.

#include <chrono>
#include <deque>
#include <dlops/dlops.hpp>

#include "common/launches.hpp"
#include "common/median.hpp"
#include "common/program.hpp"

namespace benchmarks {
namespace {

class Meter {
 public:
  Meter(dlops::Device device, int rounds, Report& report)
      : stream_(device), rounds_(rounds), report_(report) {}

  dlops::TensorView tensor(const dlops::Dims& shape, dlops::DType dtype = dlops::DType::f32) {
    return tensors_.emplace_back(dlops::Tensor::zeros(shape, dtype, stream_)).view();
  }

  template <class Op>
  void measure(const Op& op, int views) {
    const std::function<void()> call = [&] { dlops::run(stream_, op); };
    call();
    const std::function<void()> launches = bare_launches(stream_, call);
    std::vector<double> extra;
    for (int round = 0; round < 25 * rounds_; ++round) {
      const double whole = microseconds(call);
      extra.push_back(whole - microseconds(launches));
    }
    report_.add({std::string(Op::name) + ", " + std::to_string(views) + " views",
                 std::max(median(extra), resolution_us), 1 + (0.05 * views)});
  }

 private:
  static constexpr double resolution_us = 0.05;

  [[nodiscard]] double microseconds(const std::function<void()>& work) const {
    constexpr int calls = 40;  // too few to fill the GPU's queue
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) work();
    const std::chrono::duration<double, std::micro> all = std::chrono::steady_clock::now() - start;
    stream_.synchronize();
    return all.count() / calls;
  }

  dlops::Stream stream_;
  int rounds_;
  Report& report_;
  std::deque<dlops::Tensor> tensors_;
};

void measure_lists(Meter& meter, int count) {
  std::vector<dlops::SgdParameter> sgd;
  std::vector<dlops::AdamWParameter> adamw;
  std::vector<dlops::AdagradParameter> adagrad;
  std::vector<dlops::TensorView> gradients;
  for (int index = 0; index < count; ++index) {
    const dlops::TensorView weight = meter.tensor({4});
    const dlops::TensorView gradient = gradients.emplace_back(meter.tensor({4}));
    sgd.push_back({weight, gradient});
    adamw.push_back({weight, gradient, meter.tensor({4}), meter.tensor({4})});
    adagrad.push_back({weight, gradient, meter.tensor({4})});
  }
  meter.measure(dlops::Sgd{.parameters = sgd}, 2 * count);
  meter.measure(dlops::AdamW{.parameters = adamw, .step = meter.tensor({}, dlops::DType::i64)},
                (4 * count) + 1);
  meter.measure(dlops::Adagrad{.parameters = adagrad, .step = meter.tensor({}, dlops::DType::i64)},
                (3 * count) + 1);
  meter.measure(dlops::ClipGradNorm{.gradients = gradients}, count);
}

void measure_embeddings(Meter& meter) {
  const auto matrix = [&] { return meter.tensor({4, 4}); };
  const dlops::TensorView ids = meter.tensor({4}, dlops::DType::i64);
  const dlops::TensorView offsets = meter.tensor({4}, dlops::DType::i64);
  const dlops::TensorView table = matrix(), y = matrix();
  meter.measure(dlops::EmbeddingForward{ids, table, y}, 3);
  meter.measure(dlops::EmbeddingBackward{ids, y, table}, 3);
  meter.measure(dlops::EmbeddingBackward{.ids = ids,
                                         .grad_y = y,
                                         .update = {.weight = table,
                                                    .optimizer = dlops::RowAdam{matrix(), matrix()},
                                                    .step = meter.tensor({}, dlops::DType::i64)}},
                6);
  meter.measure(dlops::EmbeddingRenorm{ids, table}, 2);
  meter.measure(dlops::EmbeddingBagForward{ids, offsets, table, y}, 4);
  meter.measure(dlops::EmbeddingBagBackward{ids, offsets, y, table}, 4);
}

void measure_lstm(Meter& meter) {
  const auto sequence = [&] { return meter.tensor({1, 1, 1}); };
  const auto weight = [&] { return meter.tensor({4, 1}); };
  const std::vector<dlops::LstmWeights> weights{
      {weight(), weight(), meter.tensor({4}), meter.tensor({4})}};
  const std::vector<dlops::LstmGradients> gradients{
      {weight(), weight(), meter.tensor({4}), meter.tensor({4})}};
  dlops::LstmForward forward{sequence(), weights,    sequence(), sequence(),
                             sequence(), sequence(), sequence()};
  dlops::LstmSaved saved{meter.tensor({dlops::saved_size(forward)})};
  forward.saved = &saved;
  meter.measure(forward, 11);
  meter.measure(dlops::LstmBackward{.forward = forward,
                                    .grad_y = sequence(),
                                    .grad_x = sequence(),
                                    .grad_weights = gradients},
                15);
}

void measure_functions(Meter& meter) {
  const auto matrix = [&] { return meter.tensor({4, 4}); };
  const dlops::TensorView x = matrix(), y = matrix(), grad_x = matrix(), loss = meter.tensor({});
  constexpr auto tanh = dlops::Activation::tanh;
  meter.measure(dlops::ActivationForward{x, y, tanh}, 2);
  meter.measure(
      dlops::ActivationBackward{.y = y, .grad_y = x, .grad_x = grad_x, .activation = tanh}, 3);
  meter.measure(dlops::LogSoftmaxForward{x, y}, 2);
  meter.measure(dlops::LogSoftmaxBackward{y, x, grad_x}, 3);
  meter.measure(dlops::Sum{x, meter.tensor({4})}, 2);
  meter.measure(dlops::NllLoss{x, meter.tensor({4}, dlops::DType::i64), loss, grad_x}, 4);
  meter.measure(dlops::BceWithLogits{x, y, loss, grad_x}, 4);
  meter.measure(dlops::Fill{y}, 1);
  meter.measure(dlops::Checksum{x, meter.tensor({}, dlops::DType::i64)}, 2);
}

void measure_ops(Meter& meter) {
  const auto matrix = [&] { return meter.tensor({4, 4}); };
  const dlops::TensorView x = matrix(), weight = matrix(), y = matrix(), grad_x = matrix();
  const dlops::TensorView bias = meter.tensor({4}), loss = meter.tensor({});
  constexpr auto relu = dlops::Activation::relu;
  meter.measure(dlops::Gemm{.a = x, .b = weight, .c = y}, 3);
  meter.measure(
      dlops::DenseForward{.x = x, .weight = weight, .bias = bias, .y = y, .activation = relu}, 4);
  meter.measure(dlops::DenseBackward{.x = x,
                                     .weight = weight,
                                     .y = y,
                                     .grad_y = matrix(),
                                     .grad_x = grad_x,
                                     .grad_weight = matrix(),
                                     .grad_bias = bias,
                                     .activation = relu},
                7);
  meter.measure(dlops::CrossEntropy{.logits = x,
                                    .target = meter.tensor({4}, dlops::DType::i64),
                                    .loss = loss,
                                    .grad_logits = grad_x},
                4);
  meter.measure(dlops::MseLoss{.input = x, .target = y, .loss = loss, .grad_input = grad_x}, 4);
  meter.measure(dlops::Dropout{.x = x, .y = y, .p = 0.5}, 2);
  meter.measure(dlops::FillUniform{.out = y}, 1);
  meter.measure(dlops::FillNormal{.out = y}, 1);
  meter.measure(dlops::Copy{x, y}, 2);
  for (const int count : {1, 6, 300}) measure_lists(meter, count);
}

void run(const Flags& flags, Report& report) {
  report.device = dlops::device_name(launch_device());
  Meter meter{launch_device(), flags.rounds, report};
  measure_ops(meter);
  measure_functions(meter);
  measure_embeddings(meter);
  measure_lstm(meter);
}

}  // namespace
}  // namespace benchmarks

int main(int argc, char** argv) {
  return benchmarks::run_program(argc, argv,
                                 {.description = "Times the host's part of warm calls.",
                                  .peer = "budget",
                                  .shapes = benchmarks::Shapes::none},
                                 benchmarks::run);
}
