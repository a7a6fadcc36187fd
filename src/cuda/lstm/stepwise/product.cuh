#pragma once

// One of the products that every step has, between two kernels that work unit by unit: the one
// before it writes its terms, and the one after it finishes its sums.

#include "cuda/lstm/each_element.cuh"
#include "cuda/lstm/fragments.cuh"
#include "cuda/lstm/held_weights.cuh"
#include "numerics/tree.hpp"

namespace dlops::cuda::lstm::stepwise {

/// The batch goes through the steps in slabs, so that the subtrees take no more memory than the
/// weights, or than a few megabytes. Each slab costs all the launches again.
inline std::int64_t most_slab_samples(std::int64_t hidden) {
  return std::clamp<std::int64_t>((1 << 17) / hidden, 256, 1024);
}

/// A slab has a row for each of its samples in each direction.
struct Slab {
  template <class Problem>
  Slab(const Problem& problem, std::int64_t first_sample)
      : first(first_sample),
        samples(static_cast<int>(
            std::min(problem.batch.samples - first, most_slab_samples(problem.hidden)))),
        directions(problem.direction_count) {}

  [[nodiscard]] std::int64_t rows() const { return std::int64_t{directions} * samples; }
  [[nodiscard]] __device__ int direction_of(std::int64_t row) const {
    return row < samples ? 0 : 1;
  }
  [[nodiscard]] __device__ std::int64_t sample_of(std::int64_t row) const {
    return first + (row < samples ? row : row - samples);
  }

  std::int64_t first;
  int samples, directions;
};

struct StepProduct {
  /// Packs the weights. One that the problem lacks is empty.
  template <class Problem>
  StepProduct(const Problem& problem, int product, core::Workspace& workspace)
      : cut(product < problem.products() ? cut_of(problem.weights(product, 0)) : cut_of({})),
        terms(workspace.take<float>(Slab(problem, 0).rows() * row_terms())),
        subtrees(workspace.take<float>(Slab(problem, 0).rows() * cut.groups * row_columns())),
        on_tensor_cores(problem.factors != DType::f32) {
    if (product >= problem.products()) return;
    if (on_tensor_cores) {
      fragments = {{problem.weights(product, 0), problem.weights(product, 1)},
                   problem.direction_count,
                   problem.factors,
                   row_columns(),
                   cut.groups * cut.chains,
                   workspace};
    } else {
      weights = pack_weights(problem, product, cut, workspace);
    }
  }

  /// Some other kernel must lie between the constructor and this.
  void launch(const CudaStream& stream, const Slab& slab) const;

  /// With the padding, which must be zeros.
  [[nodiscard]] DLOPS_SHARED int row_terms() const { return cut.groups * cut.chains * chain_terms; }
  [[nodiscard]] DLOPS_SHARED std::int64_t row_columns() const { return cut.tiles * cut.columns; }

  [[nodiscard]] __device__ float* terms_of(std::int64_t row) const {
    return terms + (row * row_terms());
  }
  [[nodiscard]] __device__ float* subtrees_of(std::int64_t row, int group) const {
    return subtrees + (((row * cut.groups) + group) * row_columns());
  }

  template <int Width>
  [[nodiscard]] __device__ __forceinline__ Floats<Width> sums(std::int64_t row,
                                                              std::int64_t column) const {
    const auto part = [&](int first) {
      return fold<Width>(subtrees_of(row, first) + column, row_columns(), cut.groups - first);
    };
    if (cut.groups <= most_leaves) return part(0);
    constexpr int levels = 11;  // for the 2^22 terms of the largest layer
    numerics::TreeAccumulator<float, numerics::Add, levels> trees[Width];
    for (int first = 0; first < cut.groups; first += most_leaves) {
      const Floats<Width> values = part(first);
#pragma unroll
      for (int i = 0; i < Width; ++i) trees[i].push(values.at[i]);
    }
    Floats<Width> totals;
#pragma unroll
    for (int i = 0; i < Width; ++i) totals.at[i] = trees[i].total();
    return totals;
  }

  WeightCut cut;
  float* terms;
  float* subtrees;
  bool on_tensor_cores;
  const Floats<4>* weights = nullptr;
  Fragments fragments;  ///< instead, on tensor cores

 private:
  static WeightCut cut_of(const numerics::StepWeights& weights);
};

/// Takes each slab from `Begin` to `End`, with `steps(stream, rows)` between them.
template <class Begin, class End, class Walk, class Steps>
void for_each_slab(Walk& walk, const core::Workspace& workspace, const Steps& steps) {
  if (workspace.sizing()) return;
  const CudaStream& stream = stream_of(workspace);
  const int widest = std::max(walk.recurrent.row_terms(), walk.projection.row_terms());
  for (std::int64_t first = 0; first < walk.problem.batch.samples; first += walk.slab.samples) {
    walk.slab = Slab(walk.problem, first);
    const std::int64_t rows = walk.slab.rows();
    for_each_element(stream, rows, widest, Begin{walk});
    steps(stream, rows);
    for_each_element(stream, rows, widest, End{walk});
  }
}

}  // namespace dlops::cuda::lstm::stepwise
