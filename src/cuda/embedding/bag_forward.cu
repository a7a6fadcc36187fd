// A thread takes one vector of columns through one chain. There is a task for each bag's first
// chain and, so that a long bag is shared, one for the later chain that may start in each 64
// positions. A few short bags take a single launch instead, with a task for each.

#include "cuda/embedding/bag_index.cuh"
#include "cuda/embedding/embedding.hpp"
#include "cuda/runtime/stream.hpp"

namespace dlops::cuda {

namespace {

using numerics::BagProblem;

constexpr int bag_threads = 128;

/// The values, and the bits of their positions.
template <int Width>
struct RowMaxima {
  Floats<Width> planes[2];

  __device__ __forceinline__ void offer(int column, float value, std::int32_t position) {
    float& best = planes[0].at[column];
    float& best_position = planes[1].at[column];
    const bool replaces = numerics::replaces_maximum(best, numerics::to_bits(best_position), value);
    best = replaces ? value : best;
    best_position = replaces ? numerics::from_bits(position) : best_position;
  }

  __device__ __forceinline__ void merge(const RowMaxima& later) {
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      const std::int32_t position = numerics::to_bits(later.planes[1].at[i]);
      if (position >= 0) offer(i, later.planes[0].at[i], position);
    }
  }
};

/// Calls `body(position, factor, values)` for the members among `chain`.
template <int Width, class Body>
__device__ __forceinline__ void for_each_member(const BagProblem& problem, Run chain, int column,
                                                const Body& body) {
  constexpr int batch = 8;
  const numerics::Lookup& lookup = problem.lookup;
  const auto columns = problem.weight.at(0, column);
  for (int first = chain.begin; first < chain.end; first += batch) {
    int positions[batch];
    std::int64_t ids[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) positions[i] = min(first + i, chain.end - 1);
    load_ids(lookup.ids, positions, ids);
    std::int64_t offsets[batch];
    bool is_in_range[batch];
    float factors[batch];
    bool is_member[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      is_in_range[i] = lookup.in_range(ids[i]);
      offsets[i] = ids[i] * problem.weight.row_stride;
      is_member[i] = first + i < chain.end && !lookup.is_padding(ids[i]);
      factors[i] = 1.0F;
    }
    Floats<Width> values[batch];
    load_rows(columns, offsets, [&](int i) { return is_in_range[i]; }, values);
    if (problem.bags.weights.data != nullptr) {
#pragma unroll
      for (int i = 0; i < batch; ++i) factors[i] = problem.bags.weights[positions[i]];
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      if (is_member[i]) body(first + i, factors[i], values[i]);
    }
  }
}

template <int Width, bool IsMax>
using BagState = std::conditional_t<IsMax, RowMaxima<Width>, RowSum<Width>>;

/// Of the chain that starts at `begin`. It calls `count()` for each member.
template <int Width, bool IsMax, class Count>
__device__ __forceinline__ BagState<Width, IsMax> reduce_chain(const BagProblem& problem, Run ids,
                                                               int begin, int column,
                                                               const Count& count) {
  BagState<Width, IsMax> state{};
  if constexpr (IsMax) {
#pragma unroll
    for (float& position : state.planes[1].at) position = numerics::from_bits(-1);
  }
  for_each_member<Width>(problem, {begin, min(begin + row_fan_in, ids.end)}, column,
                         [&]([[maybe_unused]] int position, [[maybe_unused]] float factor,
                             const Floats<Width>& values) {
                           count();
                           if constexpr (IsMax) {
#pragma unroll
                             for (int i = 0; i < Width; ++i) state.offer(i, values.at[i], position);
                           } else {
                             state.add(factor, values);
                           }
                         });
  return state;
}

template <int Width, bool IsMax>
__device__ __forceinline__ void put_bag(const BagProblem& problem, int bag, int column, int members,
                                        const BagState<Width, IsMax>& state) {
  if constexpr (IsMax) {
    store(problem.y.at(bag, column), state.planes[0]);
    if (problem.max_positions.data != nullptr)
      store(reinterpret_cast<float*>(problem.max_positions.at(bag, column)), state.planes[1]);
  } else {
    const int divisor = problem.bags.mode == BagMode::mean ? max(members, 1) : 1;
    store(problem.y.at(bag, column), state.finish(static_cast<float>(divisor)));
  }
}

template <int Width, bool IsMax>
__global__ void __launch_bounds__(bag_threads, 6)
    bags_kernel(const __grid_constant__ BagProblem problem, BagIndex index, Partials partials,
                Slab slab, int windows) {
  await_inputs();
  admit_next_kernel();
  const numerics::Bags& bags = problem.bags;
  const std::int64_t task = grid_thread_index() / slab.vectors;
  const auto lane = static_cast<int>(grid_thread_index() - (task * slab.vectors));
  const int column = slab.first_column + (lane * Width);
  if (task >= windows + bags.count) return;

  const int covered = *index.covered;
  const bool is_later = task < windows;
  const int window_begin = is_later ? static_cast<int>(task) * row_fan_in : 0;
  if (is_later && window_begin >= covered) return;
  const int bag = is_later ? index.bag_at(bags, window_begin) : static_cast<int>(task - windows);
  const Run ids = covered == 0 ? Run{0, 0} : BagIndex::ids_of(bags, bag);
  const int begin = is_later ? ids.chain_from(window_begin) : ids.begin;
  if (is_later && (begin == ids.begin || begin >= ids.end)) return;

  auto state = reduce_chain<Width, IsMax>(problem, ids, begin, column, [] {});
  if (ids.is_long()) {
    partials.put(ids, begin, lane, state);
    if (!partials.climb(ids, begin, lane, state)) return;
  }
  put_bag<Width, IsMax>(problem, bag, column, index.members(bags, bag, ids), state);
}

/// The first blocks check, and in the others a thread takes one column of one bag.
template <bool IsMax>
__global__ void __launch_bounds__(bag_threads, 6)
    few_bags_kernel(const __grid_constant__ BagProblem problem, IdCheck check) {
  static_assert(few_ids <= row_fan_in * row_fan_in, "two levels must do");
  await_inputs();
  admit_next_kernel();
  const numerics::Bags& bags = problem.bags;
  if (blockIdx.x < static_cast<unsigned>(check.blocks)) {
    check.run(static_cast<int>(blockIdx.x), problem.lookup, bags);
    return;
  }
  const int covered = find_covered(bags);
  const int element = static_cast<int>(grid_thread_index()) - (check.blocks * bag_threads);
  const int bag = element / problem.width;
  const int column = element % problem.width;
  if (bag >= bags.count) return;

  const Run ids = covered == 0 ? Run{0, 0} : BagIndex::ids_of(bags, bag);
  int members = 0;
  BagState<1, IsMax> state;
#pragma unroll 1
  for (int begin = ids.begin; begin == ids.begin || begin < ids.end; begin += row_fan_in) {
    const auto chain = reduce_chain<1, IsMax>(problem, ids, begin, column, [&] { ++members; });
    if (begin == ids.begin) {
      state = chain;
    } else {
      state.merge(chain);
    }
  }
  put_bag<1, IsMax>(problem, bag, column, members, state);
}

}  // namespace

void reduce_few_bags(const BagProblem& problem, const core::IndexNames& names,
                     core::Workspace workspace) {
  const numerics::Bags& bags = problem.bags;
  if (workspace.sizing()) return;
  CudaStream& stream = stream_of(workspace);
  const IdCheck check(bags.ids, names, stream);
  stream.launch(bags.mode == BagMode::max ? few_bags_kernel<true> : few_bags_kernel<false>,
                check.blocks + numerics::ceil_div(bags.count * problem.width, bag_threads),
                bag_threads, problem, check);
}

void reduce_bags(const BagProblem& problem, const core::IndexNames& names,
                 core::Workspace workspace) {
  const numerics::Bags& bags = problem.bags;
  const bool is_max = bags.mode == BagMode::max;
  const bool may_be_long = (bags.offset_count > 0 ? bags.ids : bags.length) > row_fan_in;
  const std::int64_t long_ids = may_be_long ? bags.ids : 0;
  const BagIndex index(problem.lookup, bags, workspace);
  const std::int64_t room = (27 * bags.ids) +
                            (bags.count * problem.width * problem.y.data.element_bytes() / 4) +
                            (512 << 10);
  const Partials partials(long_ids, problem.width, is_max ? 2 : 1, room, workspace);
  if (workspace.sizing()) return;

  const int vector = vector_width(problem.width, problem.weight, problem.y, problem.max_positions);
  index.build(problem.lookup, bags, partials.tallies(vector), names, workspace);
  if (bags.count == 0) return;
  const auto kernel = for_vector_width(vector, [&](auto width) {
    return is_max ? bags_kernel<width, true> : bags_kernel<width, false>;
  });
  const auto windows = static_cast<int>(numerics::ceil_div(long_ids, row_fan_in));
  partials.for_each_slab(vector, [&](Slab slab) {
    const std::int64_t threads = (windows + bags.count) * slab.vectors;
    stream_of(workspace).launch(kernel, numerics::ceil_div(threads, bag_threads), bag_threads,
                                problem, index, partials, slab, windows);
  });
}

}  // namespace dlops::cuda
