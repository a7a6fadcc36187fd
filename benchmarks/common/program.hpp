#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/dense_case.hpp"
#include "common/lstm_case.hpp"

namespace benchmarks {

struct Flags {
  std::vector<DenseShape> dense_shapes;
  std::vector<LstmShape> lstm_shapes;
  dlops::DType dtype = dlops::DType::f32;
  int rounds = 9;
  bool sweeps = false;

  /// How long a timed graph should run.
  [[nodiscard]] double graph_us() const { return sweeps ? 250 : 2000; }
};

/// One measurement, beside what it is held against.
struct Row {
  std::string name;
  double dlops_us;
  double peer_us;
  std::string note{};
  bool in_summary = true;

  /// Above 1, dlops is ahead.
  [[nodiscard]] double ratio() const { return peer_us / dlops_us; }
};

struct Report {
  std::string device;
  std::vector<Row> rows;

  /// Prints the row too.
  void add(Row row);
};

/// What `--shape` describes.
enum class Shapes : std::uint8_t { none, dense, lstm };

struct Program {
  std::string description;
  std::string peer;  ///< the second column's heading
  Shapes shapes = Shapes::dense;
  bool takes_dtype = false;
};

/// Parses the flags, runs `body`, and prints and saves its report. Returns the exit code.
int run_program(int argc, const char* const* argv, const Program& program,
                const std::function<void(const Flags&, Report&)>& body);

}  // namespace benchmarks
