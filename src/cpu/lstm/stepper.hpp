#pragma once

#include <array>

#include "core/workspace.hpp"
#include "cpu/lstm/panel.hpp"
#include "cpu/parallel.hpp"

namespace dlops::cpu {

/// What one thread does of every step: one direction, some samples and a part of the panels.
struct Share {
  int direction;
  std::int64_t first_sample, end_sample;
  std::int64_t part;
  float* memory;  ///< its own: sums, trees, and a panel if they are packed late
};

/// Some samples' products with one panel.
struct PanelSums {
  std::int64_t panel;
  int rows;
  const std::int64_t* samples;
  float* sums;  ///< [rows][panel_columns]
};

/// Runs a recurrence's products on threads. Threads that split the samples never wait for each
/// other; threads that split the panels do at every stage, but each keeps fewer weights in cache.
class Stepper {
 public:
  /// A step has one product, or two with a projection.
  static constexpr int most_products = 2;

  struct Work {
    numerics::Batch batch;
    int directions;
    int products;
    DType replayed;
    StepWeights weights[most_products][2];  ///< by product and direction
  };

  template <class Recurrence>
  static Work work_of(const Recurrence& problem, DType replayed) {
    Work work{problem.batch, problem.direction_count, problem.products(), replayed, {}};
    for (int product = 0; product < work.products; ++product) {
      for (int direction = 0; direction < work.directions; ++direction)
        work.weights[product][direction] = {problem.weights(product, direction)};
    }
    return work;
  }

  /// Packs the weights, unless the workspace is sizing.
  Stepper(const Work& work, core::Workspace& workspace);

  /// Calls `stage(share, index)` for every share and each index in turn. A stage sees all that the
  /// earlier ones did for its samples.
  template <class Stage>
  void run(std::int64_t stages, const Stage& stage) const {
    const std::int64_t together = panel_parts_ == 1 ? stages : 1;
    for (std::int64_t first = 0; first < stages; first += together) {
      parallel_for(threads_, shares(), [&](std::int64_t index, int) {
        const Share own = share(index);
        for (std::int64_t next = first; next < first + together; ++next) stage(own, next);
      });
    }
  }

  /// Multiplies `row_of(sample)` by the share's panels, for each sample whose row is not null. It
  /// calls `expect` before each panel's product, to prefetch, and `finish` after. Unless it
  /// `needs_sums`, `finish` gets only the memory for them.
  template <class RowOf, class Expect, class Finish>
  void multiply(const Share& share, int product, std::int64_t turn, const RowOf& row_of,
                const Expect& expect, const Finish& finish, bool needs_sums = true) const {
    const std::int64_t panels = work_.weights[product][share.direction].panels();
    const std::int64_t begin = panels * share.part / panel_parts_;
    const std::int64_t end = panels * (share.part + 1) / panel_parts_;
    std::array<std::int64_t, panel_rows> samples;
    std::array<const float*, panel_rows> rows;
    const std::int64_t all = share.end_sample - share.first_sample;
    const std::int64_t most = numerics::ceil_div(all, numerics::ceil_div(all, panel_rows));
    for (std::int64_t sample = share.first_sample; sample < share.end_sample; ++turn) {
      PanelSums block{0, 0, samples.data(), share.memory};
      for (; sample < share.end_sample && block.rows < most; ++sample) {
        samples[block.rows] = sample;
        rows[block.rows] = row_of(sample);
        if (rows[block.rows] != nullptr) ++block.rows;
      }
      for (std::int64_t i = 0; block.rows > 0 && i < end - begin; ++i) {
        // To and fro, so that a turn starts with the panels that are still in the cache.
        block.panel = turn % 2 == 0 ? begin + i : end - 1 - i;
        expect(block);
        if (needs_sums) multiply_block(share, product, rows.data(), block);
        finish(block);
      }
    }
  }

  /// Calls `visit(direction, sample)` for each of both, on the stream's threads.
  template <class Visit>
  void for_each_sequence(const Visit& visit) const {
    const std::int64_t samples = work_.batch.samples;
    parallel_for(threads_, work_.directions * samples, [&](std::int64_t index, int) {
      visit(static_cast<int>(index / samples), index % samples);
    });
  }

  [[nodiscard]] DType replayed() const { return work_.replayed; }
  /// A row for a product whose state is absent.
  [[nodiscard]] const float* zeros() const { return zeros_; }

 private:
  void plan(int threads);
  void pack() const;
  [[nodiscard]] std::int64_t shares() const {
    return work_.directions * sample_parts_ * panel_parts_;
  }
  [[nodiscard]] Share share(std::int64_t index) const;
  void multiply_block(const Share& share, int product, const float* const* rows,
                      const PanelSums& block) const;

  Work work_;
  int threads_ = 1;
  std::int64_t sample_parts_ = 1;
  std::int64_t panel_parts_ = 1;
  /// Weights that are used only once are packed a panel at a time, within the cache.
  bool packs_late_ = false;
  float* panels_[most_products][2] = {};
  float* zeros_;
  float* share_memory_;
  std::int64_t tree_size_ = 0;
  std::int64_t share_size_;
};

}  // namespace dlops::cpu
