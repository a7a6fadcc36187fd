#include "cuda/product/cost.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace dlops::cuda {

namespace {

/// What a multiprocessor takes over one round of blocks: a part for the round, and a part for each
/// block in it.
struct TileCost {
  int rows, columns;
  Fetches fetches;
  double round_term, block_term;  ///< for each term
  double round, block;            ///< to start and to store
};

// The constants are what benchmarks/fit_tile_costs.py prints.
constexpr double launch_cost = 1081;
constexpr double handover = 6.133;
constexpr double traffic = 0.115;
constexpr double finish_launch = 1570;
constexpr double finish_part = 10.57;
constexpr double finish_float = 0.2272;

using enum Fetch;
constexpr std::array tile_costs{
    TileCost{128, 128, {row_quads, row_quads}, 8.1, 71.09, 559, 1734},
    TileCost{128, 128, {rows, rows}, 17.22, 68.32, 208.4, 2525},
    TileCost{128, 128, {terms, row_quads}, 7.983, 79.55, 12.42, 1947},
    TileCost{128, 128, {terms, rows}, 15.76, 74.43, 33.28, 2961},
    TileCost{128, 128, {terms, terms}, 7.827, 83.43, 232.1, 2563},
    TileCost{64, 128, {any, any}, 5.435, 45.11, 1447, 228.2},
    TileCost{64, 128, {row_quads, row_quads}, 7.731, 35.61, 1155, 511},
    TileCost{64, 128, {rows, rows}, 7.565, 37.03, 368.6, 1172},
    TileCost{64, 128, {rows, terms}, 4.308, 40.22, 981.2, 829.6},
    TileCost{64, 128, {terms, row_quads}, 6.836, 38.27, 604.3, 807},
    TileCost{64, 128, {terms, rows}, 5.568, 39.91, 1017, 928.2},
    TileCost{64, 128, {terms, terms}, 7.394, 42.14, 1287, 766.7},
    TileCost{64, 64, {row_quads, row_quads}, 19.75, 16.27, 624.3, 279.2},
    TileCost{64, 64, {rows, rows}, 23.16, 16.4, 517.8, 608.9},
    TileCost{64, 64, {terms, row_quads}, 24.59, 19.14, 436.2, 409.5},
    TileCost{64, 64, {terms, rows}, 16.43, 21.08, 1100, 315.1},
    TileCost{64, 64, {terms, terms}, 23.52, 20.97, 484, 544.6},
    TileCost{32, 64, {any, any}, 1.646, 17.84, 380.6, 363.2},
    TileCost{32, 64, {row_quads, row_quads}, 2.189, 11.58, 304.4, 271.7},
    TileCost{32, 64, {rows, rows}, 3.033, 12.98, 187, 349.1},
    TileCost{32, 64, {term_quads, row_quads}, 2.922, 11.9, 248.1, 327.3},
    TileCost{32, 64, {term_quads, term_quads}, 1.933, 13.87, 543.8, 414.8},
    TileCost{32, 64, {terms, rows}, 3.27, 13.84, 14.59, 449.8},
    TileCost{32, 64, {terms, terms}, 1.725, 15.23, 385.9, 439.1},
    TileCost{32, 32, {any, any}, 2.51, 13.67, 305.2, 164.6},
    TileCost{32, 32, {row_quads, row_quads}, 2.132, 6.975, 73.44, 320.8},
    TileCost{32, 32, {rows, rows}, 3.336, 8.395, 4.779, 355.9},
    TileCost{32, 32, {term_quads, row_quads}, 2.757, 7.418, 223.7, 301.6},
    TileCost{32, 32, {term_quads, term_quads}, 2.548, 7.695, 199.6, 371.2},
    TileCost{32, 32, {terms, rows}, 2.739, 9.757, 221.5, 179.2},
    TileCost{16, 128, {any, any}, 15.89, 16.11, 1625, 156.5},
    TileCost{16, 128, {any, row_quads}, 16.33, 9.353, 1139, 132.5},
    TileCost{16, 128, {any, rows}, 17.39, 11.82, 1367, 182.9},
    TileCost{16, 128, {any, term_quads}, 16.66, 11.78, 1446, 201.4},
    TileCost{16, 64, {any, any}, 7.573, 13.14, 282.2, 226.2},
    TileCost{16, 32, {any, any}, 2.518, 8.31, 144, 245.8},
    TileCost{16, 32, {any, row_quads}, 1.296, 6.31, 225.7, 125.8},
    TileCost{16, 32, {any, term_quads}, 2.373, 6.111, 28.35, 311},
    TileCost{16, 32, {row_quads, row_quads}, 1.917, 4.521, 150, 231.7},
    TileCost{16, 32, {term_quads, row_quads}, 2.476, 4.447, 169.7, 255.4},
    TileCost{16, 32, {term_quads, term_quads}, 2.514, 4.699, 120.6, 337.4},
    TileCost{4, 256, {any, row_quads}, 12.16, 7.827, 40.72, 336.9},
    TileCost{4, 256, {any, rows}, 5.511, 19.08, 1345, 41.26},
    TileCost{4, 128, {any, any}, 11.72, 12.25, 420.3, 174.5},
    TileCost{4, 128, {any, row_quads}, 8.457, 4.836, 135.8, 217.9},
    TileCost{4, 128, {any, rows}, 4.071, 10.27, 867.6, 27.76},
    TileCost{4, 128, {any, term_quads}, 6.813, 10.81, 14.46, 224.6},
    TileCost{4, 32, {any, any}, 14.38, 2.803, 1339, 125.4},
    TileCost{4, 32, {any, row_quads}, 4.067, 2.013, 322.5, 102.4},
    TileCost{4, 32, {any, rows}, 6.965, 2.61, 8.24, 283.1},
    TileCost{4, 32, {any, term_quads}, 3.826, 2.759, 533.4, 117.4},
};

double rounded_up(std::int64_t count, std::int64_t unit) {
  return static_cast<double>(numerics::round_up(count, unit));
}

}  // namespace

double estimate(const Plan& plan, const Extents& extents, const Gpu& gpu) {
  using numerics::ceil_div;
  const TileKernel& kernel = *plan.kernel;
  const auto* const cost = std::ranges::find_if(tile_costs, [&](const TileCost& known) {
    return known.rows == kernel.rows && known.columns == kernel.columns &&
           known.fetches == kernel.fetches;
  });
  if (cost == tile_costs.end()) return std::numeric_limits<double>::infinity();

  const auto [m, n, k, batch] = extents;
  const auto for_each_multiprocessor = [&](std::int64_t count) {
    return static_cast<double>(count) * static_cast<double>(batch) / gpu.multiprocessors;
  };
  const bool splits = plan.split != Split::none;
  const Parts cut = parts_of(plan.split, k);
  const std::int64_t length = cut.chains_each * numerics::chain_terms;
  const auto parts = static_cast<double>(cut.count);
  const double launches = splits ? 1 : std::max(1.0, static_cast<double>(ceil_div(k, length)));
  const double terms = rounded_up(splits ? length : k, kernel.depth);
  const double last_share =
      splits ? (static_cast<double>(k) / static_cast<double>(length)) - (parts - 1) : 1;

  // The busiest multiprocessor's blocks, a short last part counting as a fraction.
  const double tiles =
      for_each_multiprocessor(ceil_div(m, kernel.rows) * ceil_div(n, kernel.columns));
  double blocks = tiles * (parts - 1 + last_share);
  double rounds = blocks / std::clamp<double>(std::floor(blocks), 1, plan.slots);
  if (plan.sharers == 0) {
    const double whole = std::ceil(tiles * (parts - 1));
    blocks = whole + (last_share * (std::ceil(tiles * parts) - whole));
    rounds = std::ceil(blocks / plan.slots);
  }
  const double starts = ((rounds * cost->round) + (blocks * cost->block)) *
                        (plan.sharers == 0 ? 1 : 1 + (handover / rounds));
  const double computing =
      (terms * ((rounds * cost->round_term) + (blocks * cost->block_term))) + (launches * starts);

  const double outputs = for_each_multiprocessor(m * n);
  const double moving = traffic * ((for_each_multiprocessor(m + n) * static_cast<double>(k)) +
                                   (outputs * (parts + (2 * (launches - 1)))));
  // The two overlap, though not perfectly.
  const double busy = std::cbrt((computing * computing * computing) + (moving * moving * moving));
  const double finishing =
      splits ? finish_launch + (parts * (finish_part + (outputs * finish_float))) : 0;
  return (launches * launch_cost) + busy + finishing;
}

}  // namespace dlops::cuda
