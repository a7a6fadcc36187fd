// The command's interface: flags in, and JSON and an exit status out. CLI11 and nlohmann_json are
// slow to compile, so no other file includes them.

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "info.hpp"
#include "selftest.hpp"

namespace command {
namespace {

using Json = nlohmann::ordered_json;

constexpr int max_seconds = 1'000'000;

Json json_of(bool value) { return value; }
Json json_of(std::uint64_t value) { return value; }
Json json_of(const dlops::RemappedRows& rows) {
  return {{"corrected", rows.corrected},
          {"uncorrected", rows.uncorrected},
          {"pending", rows.pending},
          {"failed", rows.failed}};
}

template <class T>
Json json_of(const std::optional<T>& value) {
  return value ? json_of(*value) : Json();
}

Json json_of(const dlops::ErrorCounts& counts) {
  return {{"corrected", json_of(counts.corrected)}, {"uncorrected", json_of(counts.uncorrected)}};
}

Json json_of(const dlops::DeviceHealth& health) {
  return {{"ecc_enabled", json_of(health.ecc_enabled)},
          {"ecc_enabled_after_reboot", json_of(health.ecc_enabled_after_reboot)},
          {"since_driver_load", json_of(health.since_driver_load)},
          {"lifetime", json_of(health.lifetime)},
          {"remapped_rows", json_of(health.remapped_rows)},
          {"notes", health.notes}};
}

Json json_of(const DeviceInfo& info) {
  return {{"device", dlops::to_string(info.device)},
          {"name", info.error.empty() ? Json(info.name) : Json()},
          {"error", info.error.empty() ? Json() : Json(info.error)},
          {"health", json_of(info.health)}};
}

Json json_of(const dlops::KernelInfo& kernel) {
  return {{"op", kernel.op},
          {"name", kernel.name},
          {"device", name_of(kernel.device)},
          {"math", dlops::to_string(kernel.math)},
          {"guarantee", dlops::to_string(kernel.guarantee)}};
}

void print_as_json(const Info& info) {
  Json json{{"version", info.version},         {"numerics_version", info.numerics_version},
            {"cpu_targets", info.cpu_targets}, {"libraries", Json::object()},
            {"devices", Json::array()},        {"kernels", Json::array()}};
  for (const auto& [name, version] : info.libraries) json["libraries"][name] = version;
  for (const DeviceInfo& device : info.devices) json["devices"].push_back(json_of(device));
  for (const dlops::KernelInfo& kernel : info.kernels) json["kernels"].push_back(json_of(kernel));
  std::puts(json.dump(2, ' ', false, Json::error_handler_t::replace).c_str());
}

/// Empty unless all of the text is one decimal number. CLI11's own conversion reads 010 as 8.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc{} || stop != end) return {};
  return value;
}

double parse_seconds(const std::string& text) {
  const std::optional seconds = parse_number<double>(text);
  if (seconds && *seconds >= 0 && *seconds <= max_seconds) return *seconds;
  throw CLI::ValidationError(
      "--seconds",
      "expected a number from 0 to " + std::to_string(max_seconds) + ", but got '" + text + "'");
}

std::vector<dlops::Device> parse_devices(const std::string& text) {
  const std::string name = CLI::ignore_case(text);
  if (name == "cpu") return {dlops::Device::cpu()};
  if (name == "cuda") {
    std::vector gpus = all_devices();
    std::erase(gpus, dlops::Device::cpu());
    // With none, the attempt to open the first gives the reason.
    return gpus.empty() ? std::vector{dlops::Device::cuda()} : gpus;
  }
  if (constexpr std::string_view prefix = "cuda:"; name.starts_with(prefix)) {
    const std::optional index = parse_number<int>(name.substr(prefix.size()));
    if (index && *index >= 0) return {dlops::Device::cuda(*index)};
  }
  throw CLI::ValidationError("--device", "expected cpu, cuda or cuda:N, but got '" + text + "'");
}

Status parse_and_run(int argc, const char* const* argv) {
  CLI::App app{"Describes this machine as dlops sees it, and checks that it computes right.",
               "dlops"};
  app.set_version_flag("--version", "dlops " + std::string(dlops::version()));
  app.require_subcommand(0, 1);

  bool as_json = false;
  CLI::App* const info = app.add_subcommand(
      "info", "List the versions, the devices and their health, and the kernels");
  info->add_flag("--json", as_json, "Print JSON, in which null means not supported");

  double seconds = 0;
  std::vector<dlops::Device> devices;
  CLI::App* const test = app.add_subcommand("selftest", "Get known answers from every Safe kernel");
  test->add_option_function<std::string>(
          "--seconds", [&](const std::string& text) { seconds = parse_seconds(text); },
          "Repeat for this long, as a soak. Default, or 0: one pass")
      ->type_name("N");
  test->add_option_function<std::string>(
          "--device", [&](const std::string& text) { devices = parse_devices(text); },
          "cuda is every GPU. Default: the CPU and every GPU")
      ->type_name("cpu|cuda|cuda:N");
  test->footer("Exit status: 0 if all answers are right, 1 if any is wrong, 2 after an error.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Status::success : Status::error;
  }
  if (test->parsed()) return selftest(devices.empty() ? all_devices() : devices, seconds);
  if (!info->parsed()) {
    std::fputs(app.help().c_str(), stderr);
    return Status::error;
  }
  (as_json ? print_as_json : print_as_text)(gather_info());
  return Status::success;
}

}  // namespace
}  // namespace command

int main(int argc, char** argv) {
  try {
    const command::Status status = command::parse_and_run(argc, argv);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      throw std::runtime_error("cannot write to standard output");
    return static_cast<int>(status);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "dlops: %s\n", error.what());
    return static_cast<int>(command::Status::error);
  }
}
