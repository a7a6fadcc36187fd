#pragma once

// The shapes of `--sweep`. Each depends on its seed alone, so that a part of a sweep can be rerun.

#include <cmath>
#include <random>

#include "common/dense_case.hpp"
#include "common/lstm_case.hpp"

namespace benchmarks {

class SizeDraws {
 public:
  explicit SizeDraws(std::uint64_t seed) : generator_(seed), round_(one_in(2)) {}

  bool one_in(int chances) { return generator_() % chances == 0; }

  /// As many in each octave. Half of the seeds give the multiples of 8 that most models have.
  int size(int least, int most) {
    const double share = std::ldexp(static_cast<double>(generator_()), -64);
    const int drawn = static_cast<int>(least * std::pow((most + 1.0) / least, share));
    return round_ && drawn > 8 ? drawn / 8 * 8 : drawn;
  }

 private:
  std::mt19937_64 generator_;
  bool round_;
};

inline DenseShape random_dense_shape(std::uint64_t seed) {
  constexpr std::int64_t most_products = std::int64_t{1} << 36;
  for (SizeDraws draws{seed};;) {
    const DenseShape shape{draws.size(1, 32768), draws.size(1, 16384), draws.size(1, 16384)};
    if (shape.m * shape.n * shape.k <= most_products) return shape;
  }
}

inline LstmShape random_lstm_shape(std::uint64_t seed) {
  constexpr std::int64_t most_work = std::int64_t{1} << 32;
  for (SizeDraws draws{seed};;) {
    LstmShape shape{draws.size(1, 256), draws.size(1, 1024), draws.size(16, 2048),
                    draws.one_in(3) ? 2 : 1};
    shape.bidirectional = draws.one_in(4);
    if (draws.one_in(8)) shape.projection = draws.size(8, shape.hidden / 2);
    const std::int64_t rows = std::int64_t{shape.steps} * shape.batch * shape.cells();
    if (rows * shape.hidden * shape.hidden <= most_work) return shape;
  }
}

}  // namespace benchmarks
