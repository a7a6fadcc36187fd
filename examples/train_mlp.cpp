// Trains a multilayer perceptron on Zalando Research's Fashion-MNIST. Under the default policy it
// ends with the same weights on every device, vector target and number of threads.
//
// Read common/mlp.hpp first: it has the forward and backward passes.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <dlops/dlops.hpp>
#include <vector>

#include "common/captured_step.hpp"
#include "common/image_batches.hpp"
#include "common/image_set.hpp"
#include "common/mlp.hpp"
#include "common/optimizer.hpp"
#include "common/program.hpp"
#include "common/progress.hpp"
#include "common/synthetic.hpp"

namespace examples {
namespace {

constexpr std::int64_t batch_size = 256;
constexpr std::int64_t hidden_width = 256;
constexpr double peak_learning_rate = 2e-3;
constexpr double weight_decay = 0.05;
constexpr double dropout = 0.1;

void train(const dlops::Stream& stream, Mlp& model, const ImageSet& images, const Flags& flags) {
  const ImageBatches batches{images, batch_size};
  const std::int64_t schedule_steps = flags.epochs * batches.count();
  const std::int64_t steps = std::min(schedule_steps, flags.steps.value_or(schedule_steps));

  const double loss_scale = loss_scale_for(flags.dtype);
  Optimizer optimizer{stream, model.parameters(), weight_decay, loss_scale};
  const dlops::Tensor loss{{}, dlops::DType::f32, stream};
  const auto learn = [&](Batch batch) {
    const dlops::TensorView& x = batch[0];
    const dlops::TensorView& labels = batch[1];
    // The optimizer counts its steps on the device, so each replay draws new masks.
    const dlops::ConstTensorView logits =
        model.forward(x, {.p = dropout, .step = optimizer.steps_taken()});
    dlops::run(stream, dlops::CrossEntropy{.logits = logits,
                                           .target = labels,
                                           .loss = loss,
                                           .grad_logits = model.grad_output(),
                                           .loss_scale = loss_scale});
    model.backward();
    optimizer.step();
  };
  CapturedStep training_step{stream, learn};
  dlops::Prefetcher prefetcher = batches.prefetch(stream, steps, flags.seed);
  Progress progress{steps, batches.count()};

  for (std::int64_t step = 0; const auto batch = prefetcher.next(); ++step) {
    // The decay is linear because std::cos differs between machines, and the weights would too.
    const double done = static_cast<double>(step) / static_cast<double>(schedule_steps);
    optimizer.set_learning_rate(peak_learning_rate * (1 - done));
    training_step.run(*batch);
    // The copy is in the stream's order, so the next step may overwrite `loss`.
    progress.add(step + 1, dlops::item_async<float>(stream, loss));
  }
  progress.flush();
  report_skipped(stream, flags, steps, optimizer.steps_taken());
}

double accuracy(const dlops::Stream& stream, Mlp& model, const ImageSet& images) {
  const ImageBatches batches{images, batch_size};
  dlops::Prefetcher prefetcher = batches.prefetch(stream, batches.count());
  std::vector<dlops::Future<std::vector<float>>> outputs;
  while (const auto batch = prefetcher.next())
    outputs.push_back(dlops::to_vector_async<float>(stream, model.forward(batch->front())));

  std::int64_t correct = 0;
  for (std::size_t image = 0; const auto& output : outputs) {
    const std::vector logits = output.get();
    for (auto row = logits.begin(); row != logits.end(); row += ImageSet::classes) {
      const auto predicted = std::max_element(row, row + ImageSet::classes) - row;
      if (predicted == images.labels[image++]) ++correct;
    }
  }
  return static_cast<double>(correct) / static_cast<double>(images.count);
}

/// Returns the weights' checksum, as `run_synthetic` does.
std::uint64_t run_images(const dlops::Stream& stream, const MlpFlags& flags) {
  const ImageData data = load_images(flags.data);
  const std::vector widths{data.train.features(), hidden_width, hidden_width, ImageSet::classes};
  Mlp model{stream, widths, batch_size, flags.seed, flags.dtype};
  train(stream, model, data.train, flags);
  fmt::print("test accuracy: {:.4f}\n", accuracy(stream, model, data.test));
  return weights_checksum(stream, model.parameters());
}

std::uint64_t run_synthetic(const dlops::Stream& stream, const Flags& flags) {
  // There is one batch and no schedule, so --steps alone decides the length if it is given.
  constexpr std::int64_t epoch_steps = 25;
  const std::int64_t steps = flags.steps.value_or(flags.epochs * epoch_steps);
  SyntheticTask task{stream, flags.seed, flags.dtype};
  const dlops::Graph graph = dlops::Graph::capture(stream, [&] { task.step(); });
  Progress progress{steps, epoch_steps};
  for (std::int64_t step = 1; step <= steps; ++step) {
    graph.replay();
    // The batch never changes, so the latest loss says more than a mean would.
    if (progress.ends_line(step)) progress.add(step, task.loss());
  }
  progress.flush();
  report_skipped(stream, flags, steps, task.steps_taken());
  return weights_checksum(stream, task.model().parameters());
}

std::uint64_t run(const MlpFlags& flags) {
  const dlops::Stream stream = open_stream(flags);
  return flags.synthetic ? run_synthetic(stream, flags) : run_images(stream, flags);
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program(
      "train_mlp", [&] { return examples::run(examples::parse_mlp_flags(argc, argv)); });
}
