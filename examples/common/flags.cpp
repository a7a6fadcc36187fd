#include "common/flags.hpp"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdlib>
#include <dlops/runtime/stream.hpp>
#include <limits>
#include <system_error>

namespace examples {
namespace {

// CLI11's own conversion reads 010 as 8, and wraps or clamps what is out of range.
template <class Integer>
CLI::Validator whole_number(Integer lowest, Integer highest = std::numeric_limits<Integer>::max()) {
  const auto normalize = [=](std::string& text) -> std::string {
    Integer value = 0;
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    if (error != std::errc{} || stop != end || value < lowest || value > highest) {
      return "expected a whole number from " + std::to_string(lowest) + " to " +
             std::to_string(highest) + ", but got '" + text + "'";
    }
    text = std::to_string(value);
    return "";
  };
  return {normalize, ""};
}

/// Adds the shared flags to a program's own. `source` is its flag for the data.
void parse(CLI::App& app, int argc, const char* const* argv, Flags& flags, CLI::Option* source) {
  constexpr std::int64_t max_epochs = 1'000'000;
  std::string device;
  std::string policy;
  std::string dtype = "f32";
  std::string math;
  app.add_option("--device", device, "Default: cuda if there is a GPU, and otherwise cpu")
      ->transform(CLI::IsMember({"cpu", "cuda"}, CLI::ignore_case));
  app.add_option("--policy", policy, "Default: DLOPS_POLICY, or safe (the same bits everywhere)")
      ->transform(CLI::IsMember({"safe", "fast"}, CLI::ignore_case));
  app.add_option("--dtype", dtype, "Of the weights and activations. The optimizer keeps f32.")
      ->transform(CLI::IsMember({"f32", "bf16", "f16"}, CLI::ignore_case))
      ->capture_default_str();
  app.add_option("--math", math, "The products' arithmetic. Default: DLOPS_MATH, or native")
      ->transform(CLI::IsMember({"native", "ieee", "hopper", "tf32"}, CLI::ignore_case));
  app.add_option("--threads", flags.threads, "CPU threads. Default, or 0: one for each core")
      ->transform(whole_number(0, dlops::max_threads));
  app.add_option("--epochs", flags.epochs, "Passes over the data; the schedule spans them")
      ->transform(whole_number<std::int64_t>(1, max_epochs))
      ->capture_default_str();
  app.add_option("--steps", flags.steps, "Stop after this step, with the schedule unchanged")
      ->transform(whole_number<std::int64_t>(0));
  app.add_option("--seed", flags.seed, "Picks every random number")
      ->transform(whole_number<std::uint64_t>(0))
      ->capture_default_str();
  app.add_flag("--synthetic", flags.synthetic, "Train on seeded data, with no files")
      ->excludes(source);

  try {
    app.parse(argc, argv);
    if (source->get_default_str().empty() && source->empty() && !flags.synthetic)
      throw CLI::RequiredError(source->get_name() + " or --synthetic");
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? EXIT_SUCCESS : 2);
  }

  if (device.empty()) flags.device = dlops::best_device();
  if (device == "cuda") flags.device = dlops::Device::cuda();
  if (!policy.empty()) flags.policy = dlops::parse_policy(policy);
  if (!math.empty()) flags.math = dlops::parse_math(math);
  if (dtype != "f32") flags.dtype = dtype == "f16" ? dlops::DType::f16 : dlops::DType::bf16;
}

}  // namespace

MlpFlags parse_mlp_flags(int argc, const char* const* argv) {
  MlpFlags flags{{.epochs = 20}};
  CLI::App app{"Trains a multilayer perceptron on Fashion-MNIST."};
  CLI::Option* const data = app.add_option(
      "--data", flags.data, "The four IDX files, gzipped or not (Debian: dataset-fashion-mnist)");
  parse(app, argc, argv, flags, data->type_name("DIR")->capture_default_str());
  return flags;
}

LmFlags parse_lm_flags(int argc, const char* const* argv) {
  LmFlags flags{{.epochs = 8}};
  CLI::App app{"Trains a character-level language model on a text."};
  CLI::Option* const text = app.add_option("--text", flags.text, "In UTF-8, gzipped or not");
  app.add_option("--checkpoint", flags.checkpoint,
                 "Resume from this file if it exists, and save to it")
      ->check([](const std::string& path) { return path.empty() ? "the name is empty" : ""; })
      ->type_name("FILE");
  const auto add_number = [&](const char* name, std::int64_t& value, const char* help,
                              std::int64_t lowest, std::int64_t highest) {
    app.add_option(name, value, help)
        ->transform(whole_number(lowest, highest))
        ->capture_default_str();
  };
  add_number("--checkpoint-seconds", flags.checkpoint_seconds, "The time between saves", 0,
             1'000'000);
  add_number("--hidden", flags.hidden, "The units in each LSTM layer", 1, 8192);
  add_number("--layers", flags.layers, "The LSTM's layers", 1, 16);
  parse(app, argc, argv, flags, text->type_name("FILE"));
  return flags;
}

}  // namespace examples
