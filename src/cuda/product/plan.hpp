#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cuda/product/tiles.hpp"
#include "cuda/runtime/gpu.hpp"

namespace dlops::cuda {

/// How a product's terms are shared out. None of it affects the bits.
enum class Split : std::uint8_t {
  none,    ///< one launch for each group, which carries on from the one before
  groups,  ///< every group at once, and then a kernel that adds them
  chains,  ///< the same with every chain
};

/// The chains of one launch, and its parts.
struct Parts {
  std::int64_t chains;
  std::int64_t chains_each;
  std::int64_t count;
};

inline Parts parts_of(Split split, std::int64_t terms) {
  using numerics::ceil_div;
  const std::int64_t chains = std::max<std::int64_t>(1, ceil_div(terms, numerics::chain_terms));
  const std::int64_t each =
      split == Split::chains ? 1 : std::min<std::int64_t>(chains, numerics::group_chains);
  if (split == Split::none) return {each, each, 1};
  return {chains, each, split == Split::chains ? chains : ceil_div(chains, numerics::group_chains)};
}

struct Strategy {
  int rows, columns;  ///< of a tile
  Split split;
  bool balanced;  ///< whether the last blocks share their work evenly

  /// Such as "128x128.groups.balanced".
  [[nodiscard]] std::string name() const;
  bool operator==(const Strategy&) const = default;
};

struct Plan {
  const TileKernel* kernel;
  Split split;
  bool transposes;
  int slots;    ///< the blocks that a multiprocessor holds at once
  int sharers;  ///< the blocks that share; 0 unless balanced
  /// Optional, on the device: the tile kernels do nothing if it is 0.
  const int* only_if = nullptr;

  [[nodiscard]] Strategy strategy() const {
    return {kernel->rows, kernel->columns, split, sharers > 0};
  }
};

/// Every strategy that has been compiled.
const std::vector<Strategy>& strategies();

/// Whether the GPU has the shared memory for any of the strategy's kernels.
bool fits(const Strategy& strategy, const Gpu& gpu);

/// Empty if the strategy does not apply to the product or does not fit the GPU.
std::optional<Plan> plan_with(const Strategy& strategy, const numerics::Product& product,
                              const Gpu& gpu);

/// The plan that a model of the GPU expects to be fastest. Nothing is timed. It is valid until
/// this thread's next call.
const Plan& best_plan(const numerics::Product& product, const Gpu& gpu);

}  // namespace dlops::cuda
