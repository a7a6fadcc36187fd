// Trains a character-level language model on a text file. Under the default policy it ends with the
// same weights on every device, even if it is stopped on one and resumed on another.
//
// Read lm/model.hpp first: it has the forward and backward passes.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>
#include <sstream>

#include "common/captured_step.hpp"
#include "common/data_error.hpp"
#include "common/optimizer.hpp"
#include "common/program.hpp"
#include "common/progress.hpp"
#include "lm/checkpoint.hpp"
#include "lm/model.hpp"
#include "lm/text.hpp"
#include "lm/windows.hpp"

namespace examples {
namespace {

constexpr std::int64_t embedding_width = 128;
constexpr double peak_learning_rate = 4e-3;
constexpr double weight_decay = 0.1;
constexpr double dropout = 0.25;
constexpr std::int64_t report_steps = 50;
constexpr std::int64_t sample_length = 400;
constexpr double temperature = 0.8;

/// What a checkpoint holds besides the weights.
struct Training {
  Training(const dlops::Stream& stream, const LanguageModel& model, const Text& text,
           std::int64_t batch)
      : optimizer(stream, model.parameters(), weight_decay, model.loss_scale()),
        state(model.zero_state(batch)),
        alphabet({text.alphabet.size()}, dlops::DType::i32, stream) {
    if (model.loss_scale() != 1) windows_read = dlops::Tensor::zeros({}, dlops::DType::i64, stream);
    dlops::upload(stream, {text.alphabet.data(), alphabet.shape()}, alphabet);
  }

  Optimizer optimizer;
  LanguageModel::State state;
  dlops::Tensor alphabet;  ///< so that the model can be used without the text
  /// Only where steps may be skipped, so that the optimizer's count does not give it.
  dlops::Tensor windows_read;
};

/// The Math that Safe's products come to, whichever was asked for.
std::string arithmetic_of(const dlops::Stream& stream, dlops::DType dtype) {
  const dlops::Tensor factor{{1, 1}, dtype, stream};
  const dlops::Tensor result{{1, 1}, dtype, stream};
  const dlops::Explanation product =
      dlops::explain(stream, dlops::Gemm{factor, factor, result}, {.policy = dlops::Policy::Safe});
  if (!product.chosen) throw std::runtime_error(dlops::to_string(product));
  return std::string(dlops::to_string(product.chosen->math));
}

Checkpoint checkpoint_of(const dlops::Stream& stream, const LmFlags& flags, const Text& text,
                         const LanguageModel& model, const Training& training) {
  Checkpoint::Tensors tensors{{"adamw.step", training.optimizer.steps_taken()},
                              {"alphabet", training.alphabet},
                              {"state.h", training.state.h},
                              {"state.c", training.state.c}};
  if (training.windows_read.present()) tensors["windows_read"] = training.windows_read;
  for (std::size_t index = 0; const std::string& name : model.parameter_names()) {
    const dlops::AdamWParameter& parameter = training.optimizer.parameters()[index];
    tensors[name] = model.parameters()[index++].exact();
    tensors["exp_avg." + name] = parameter.exp_avg;
    tensors["exp_avg_sq." + name] = parameter.exp_avg_sq;
  }
  return {flags.checkpoint.value(),
          stream,
          {{"--dtype", std::string(dlops::to_string(flags.dtype))},
           {"--epochs", std::to_string(flags.epochs)},
           {"--hidden", std::to_string(flags.hidden)},
           {"--layers", std::to_string(flags.layers)},
           {"--seed", std::to_string(flags.seed)},
           {"arithmetic", arithmetic_of(stream, flags.dtype)},
           {"text_checksum", fmt::format("{:016x}", text.checksum())}},
          tensors};
}

/// Returns the steps that have been taken, of the `steps` that the run is to have.
std::int64_t resume(const dlops::Stream& stream, const LmFlags& flags, Checkpoint& checkpoint,
                    const Training& training, std::int64_t steps) {
  if (!checkpoint.restore()) return 0;
  const dlops::TensorView count = training.windows_read.present()
                                      ? training.windows_read.view()
                                      : training.optimizer.steps_taken();
  const auto taken = dlops::item_async<std::int64_t>(stream, count).get();
  if (taken < 0 || taken > steps)
    throw DataError(flags.checkpoint.value(), "it is at step ", taken, ", but this run ends at ",
                    steps);
  fmt::print("resuming after step {}\n", taken);
  return taken;
}

void train(const dlops::Stream& stream, LanguageModel& model, const Windows& windows,
           const Text& text, const LmFlags& flags) {
  const std::int64_t schedule_steps = flags.epochs * windows.count();
  const std::int64_t steps = std::min(schedule_steps, flags.steps.value_or(schedule_steps));
  Training training{stream, model, text, windows.batch()};
  std::optional<Checkpoint> checkpoint;
  if (flags.checkpoint) checkpoint = checkpoint_of(stream, flags, text, model, training);
  const std::int64_t first = checkpoint ? resume(stream, flags, *checkpoint, training, steps) : 0;
  round_masters(stream, model.parameters());
  if (checkpoint && first < steps) checkpoint->require_writable();

  const LanguageModel::State after = model.zero_state(windows.batch());
  const dlops::Tensor loss{{}, dlops::DType::f32, stream};
  const auto learn = [&](Batch window) {
    // The optimizer counts its steps on the device, so each replay draws new dropout masks.
    model.learn(window[0], window[1], training.state, after, dropout,
                training.optimizer.steps_taken(), loss);
    dlops::run(stream, dlops::Copy{after.h, training.state.h});
    dlops::run(stream, dlops::Copy{after.c, training.state.c});
    training.optimizer.step();
  };
  CapturedStep training_step{stream, learn};
  dlops::Prefetcher prefetcher = windows.prefetch(stream, first, steps);
  Progress progress{steps, report_steps};
  Clock::time_point last_save = Clock::now();

  for (std::int64_t step = first; const auto window = prefetcher.next(); ++step) {
    if (step % windows.count() == 0) {  // the strips start again
      dlops::run(stream, dlops::Fill{.out = training.state.h, .value = 0});
      dlops::run(stream, dlops::Fill{.out = training.state.c, .value = 0});
    }
    const double done = static_cast<double>(step) / static_cast<double>(schedule_steps);
    training.optimizer.set_learning_rate(peak_learning_rate * (1 - done));
    training_step.run(*window);
    if (training.windows_read.present())
      dlops::run(stream, dlops::Fill{training.windows_read, static_cast<double>(step + 1)});
    progress.add(step + 1, dlops::item_async<float>(stream, loss));

    const bool is_due = Clock::now() - last_save >= std::chrono::seconds(flags.checkpoint_seconds);
    if (checkpoint && is_due && step + 1 < steps) {
      progress.flush();  // so that a step's error is thrown before its results are saved
      checkpoint->save();
      last_save = Clock::now();
    }
  }
  progress.flush();
  if (checkpoint && (first < steps || steps == 0)) checkpoint->save();
  report_skipped(stream, flags, steps, training.optimizer.steps_taken());
}

/// In nats a character.
double validation_loss(const dlops::Stream& stream, LanguageModel& model, const Windows& windows) {
  const LanguageModel::State state = model.zero_state(windows.batch());
  const dlops::Tensor losses{{windows.count()}, dlops::DType::f32, stream};
  dlops::Prefetcher prefetcher = windows.prefetch(stream, 0, windows.count());
  for (std::int64_t index = 0; const auto window = prefetcher.next(); ++index) {
    const dlops::TensorView& inputs = (*window)[0];
    const dlops::TensorView& targets = (*window)[1];
    dlops::run(stream, dlops::CrossEntropy{.logits = model.predict(inputs, state).transpose(),
                                           .target = targets,
                                           .loss = losses.slice(0, index, index + 1),
                                           .reduction = dlops::Reduction::sum});
  }
  const std::vector sums = dlops::to_vector<float>(stream, losses);
  return std::accumulate(sums.begin(), sums.end(), 0.0) / static_cast<double>(windows.targets());
}

/// Picks a character by its logit, with `chance` in [0, 1).
std::int32_t pick(const std::vector<float>& logits, double chance) {
  const float largest = std::ranges::max(logits);
  std::vector<double> ends;
  double total = 0;
  for (const float logit : logits)
    ends.push_back(total += std::exp((logit - largest) / temperature));
  return static_cast<std::int32_t>(std::upper_bound(ends.begin(), ends.end() - 1, chance * total) -
                                   ends.begin());
}

/// Continues from the text's first character.
void print_sample(const dlops::Stream& stream, LanguageModel& model, const Text& text,
                  std::uint64_t seed) {
  std::vector<float> chances(sample_length - 1);
  dlops::run(dlops::Stream{}, dlops::FillUniform{.out{chances.data(), {chances.size()}},
                                                 .key = {.seed = seed, .call = 1}});
  const LanguageModel::State state = model.zero_state(1);
  const dlops::Tensor last{{1, 1}, dlops::DType::i32, stream};
  std::vector ids{text.ids.front()};
  for (const float chance : chances) {
    dlops::upload(stream, {&ids.back(), last.shape()}, last);
    ids.push_back(pick(dlops::to_vector<float>(stream, model.predict(last, state)), chance));
  }
  // Indented, so that no line of it can pass for one of the program's own.
  fmt::print("sample:\n");
  std::istringstream lines{text.spell(ids)};
  for (std::string line; std::getline(lines, line);) fmt::print("  | {}\n", line);
}

std::uint64_t run(const LmFlags& flags) {
  const dlops::Stream stream = open_stream(flags);
  const Text text = flags.synthetic ? synthetic_text(flags.seed) : read_text(flags.text);
  const std::span ids{text.ids};
  const std::size_t held_out = ids.size() / 10;
  fmt::print("text: {} characters, {} different; the last {} are held out\n", ids.size(),
             text.alphabet.size(), held_out);
  const Windows windows{ids.first(ids.size() - held_out)};
  LanguageModel model{stream,
                      {std::ssize(text.alphabet), embedding_width, flags.hidden, flags.layers,
                       Windows::max_steps, windows.batch()},
                      flags.seed,
                      flags.dtype};
  train(stream, model, windows, text, flags);
  print_sample(stream, model, text, flags.seed);
  fmt::print("validation loss: {:.4f}\n",
             validation_loss(stream, model, Windows{ids.last(held_out)}));
  return weights_checksum(stream, model.parameters());
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program("train_lm",
                               [&] { return examples::run(examples::parse_lm_flags(argc, argv)); });
}
