#include "common/program.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>

#include "common/random_shapes.hpp"

namespace benchmarks {
namespace {

constexpr double cliff = 0.6;

using Triples = std::vector<std::array<std::int64_t, 3>>;
using Quadruples = std::vector<std::array<int, 4>>;

nlohmann::json summarise(const Report& report, const std::string& peer) {
  nlohmann::json rows = nlohmann::json::array();
  std::vector<double> ratios;
  double log_sum = 0;
  for (const Row& row : report.rows) {
    rows.push_back({{"name", row.name},
                    {"dlops_us", row.dlops_us},
                    {"peer_us", row.peer_us},
                    {"ratio", row.ratio()},
                    {"note", row.note}});
    if (!row.in_summary) continue;
    ratios.push_back(row.ratio());
    log_sum += std::log(row.ratio());
  }
  const double mean = std::exp(log_sum / static_cast<double>(ratios.size()));
  const double lowest = std::ranges::min(ratios);
  const auto cliffs = std::ranges::count_if(ratios, [](double ratio) { return ratio < cliff; });
  fmt::print("{}: geometric mean {:.3f}, lowest {:.3f}, {} of {} under {}\n", report.device, mean,
             lowest, cliffs, ratios.size(), cliff);
  return {{"device", report.device},
          {"peer", peer},
          {"geometric_mean", mean},
          {"lowest", lowest},
          {"rows", rows}};
}

template <class Sizes>
Sizes given_or(const Sizes& given, const char* defaults) {
  return given.empty() ? nlohmann::json::parse(defaults).get<Sizes>() : given;
}

std::vector<DenseShape> dense_shapes(const Triples& given) {
  std::vector<DenseShape> shapes;
  for (const auto& [m, n, k] : given_or(given, DLOPS_DENSE_SHAPES)) shapes.push_back({m, n, k});
  return shapes;
}

std::vector<LstmShape> lstm_shapes(const Quadruples& given) {
  std::vector<LstmShape> shapes;
  for (const auto& [steps, batch, hidden, layers] : given_or(given, DLOPS_LSTM_SHAPES))
    shapes.push_back({steps, batch, hidden, layers});
  if (given.empty()) {
    shapes.push_back({100, 64, 256, 1, /*projection=*/0, /*bidirectional=*/true, /*ragged=*/true});
    shapes.push_back({100, 32, 512, 1, /*projection=*/128});
  }
  return shapes;
}

}  // namespace

void Report::add(Row row) {
  fmt::print("{:<40} {:>10.3f} {:>10.3f} {:>6.2f}  {}\n", row.name, row.dlops_us, row.peer_us,
             row.ratio(), row.note);
  std::fflush(stdout);
  rows.push_back(std::move(row));
}

int run_program(int argc, const char* const* argv, const Program& program,
                const std::function<void(const Flags&, Report&)>& body) {
  Flags flags;
  Triples triples;
  Quadruples quadruples;
  std::string json_path;
  int sweep = 0;
  std::uint64_t first_seed = 0;
  CLI::App app{program.description};
  const auto add_shapes = [&](auto& sizes, const std::string& meaning) {
    CLI::Option* const given = app.add_option("--shape", sizes, meaning + "; may be repeated")
                                   ->delimiter(',')
                                   ->check(CLI::PositiveNumber);
    CLI::Option* const count =
        app.add_option("--sweep", sweep, "Time this many random shapes instead, more briefly")
            ->check(CLI::Range(1, 1'000'000))
            ->excludes(given);
    app.add_option("--seed", first_seed, "Of the sweep's first shape; the others' follow on")
        ->needs(count);
  };
  if (program.shapes == Shapes::dense) add_shapes(triples, "M,N,K of a Dense layer");
  if (program.shapes == Shapes::lstm) add_shapes(quadruples, "STEPS,BATCH,HIDDEN,LAYERS");
  std::string dtype = "f32";
  if (program.takes_dtype) {
    app.add_option("--dtype", dtype, "Of every tensor")
        ->transform(CLI::IsMember({"f32", "bf16", "f16"}, CLI::ignore_case))
        ->capture_default_str();
  }
  app.add_option("--rounds", flags.rounds, "Timings of which the median is taken")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  app.add_option("--json", json_path, "Also write the results to this file");
  CLI11_PARSE(app, argc, argv);
  if (dtype != "f32") flags.dtype = dtype == "f16" ? dlops::DType::f16 : dlops::DType::bf16;
  if (sweep == 0) {
    flags.dense_shapes = dense_shapes(triples);
    flags.lstm_shapes = lstm_shapes(quadruples);
  } else {
    flags.sweeps = true;
    for (int index = 0; index < sweep; ++index) {
      flags.dense_shapes.push_back(random_dense_shape(first_seed + index));
      flags.lstm_shapes.push_back(random_lstm_shape(first_seed + index));
    }
  }

  try {
    std::ofstream json_file;
    if (!json_path.empty()) json_file.open(json_path);
    if (!json_file) throw std::runtime_error("cannot write " + json_path);
    fmt::print("{:<40} {:>10} {:>10} {:>6}\n", "microseconds", "dlops", program.peer, "ratio");
    Report report;
    body(flags, report);
    const nlohmann::json summary = summarise(report, program.peer);
    if (json_file.is_open()) json_file << summary.dump(1) << '\n';
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
  return 0;
}

}  // namespace benchmarks
