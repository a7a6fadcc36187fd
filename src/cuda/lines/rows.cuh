#pragma once

// How threads share packed rows. A *team*, some lanes of a warp or a whole block, takes one row. A
// thread holds `Slots` elements at a time, which lie a warp or a team apart, so that any alignment
// is coalesced. If that covers the row, it stays in registers between the passes over it. Otherwise
// each warp takes several *runs* in a row, and later passes read them from the cache. Rows of
// aligned quads are shared in the same way, with quads for elements.

#include "cuda/lines/pieces.hpp"
#include "cuda/quad_pair.cuh"

namespace dlops::cuda {

struct RowPlan {
  static constexpr int most_warps = max_threads_in_block / warp_threads;

  /// Few slots keep a small problem's chains short, and many spread the cost of folding.
  static int slots_for(const numerics::LineShape& lines, const Gpu& gpu,
                       int warp_limit = most_warps) {
    const auto [count, length, adjacent] = lines;
    if (length <= warp_threads) return 4;
    const bool is_small =
        count * length <= std::int64_t{8 * max_threads_in_block} * gpu.multiprocessors;
    const bool is_one_wave =
        count * length <= std::int64_t{4 * max_threads_in_block} * gpu.multiprocessors;
    if (is_one_wave && length <= 4 * warp_threads * warp_limit) return 4;
    const std::int64_t eights = numerics::ceil_div(length, 8 * warp_threads);
    return eights <= warp_limit && (is_small || (eights % 2 == 1 && eights <= 5)) ? 8 : 16;
  }

  /// `in_quads` says that the rows allow it. `cut_at`, a power of two, makes several rows of each
  /// line.
  RowPlan(const numerics::LineShape& lines, int slots_each, bool in_quads = false,
          int warp_limit = most_warps, std::int64_t cut_at = 0)
      : length(lines.length),
        span(cut_at == 0 ? length : cut_at),
        pieces(cut_at == 0 ? 1 : numerics::ceil_div(length, span)),
        rows(lines.count * pieces),
        width(in_quads && slots_each > 4 ? 4 : 1),
        slots(width == 4 ? 16 : slots_each),
        lanes(slots > 8 && width == 1
                  ? warp_threads
                  : power_of_two_for(numerics::ceil_div(span, slots), warp_threads)) {
    const std::int64_t all_runs =
        std::max<std::int64_t>(1, numerics::ceil_div(span, slots * warp_threads));
    runs = power_of_two_for(numerics::ceil_div(all_runs, warp_limit), 1 << 30);
    const auto warps = static_cast<int>(numerics::ceil_div(all_runs, runs));
    by_block = warps > 1;
    threads = by_block ? warps * warp_threads : 128;
    blocks = by_block ? rows : numerics::ceil_div(rows, threads / lanes);
  }

  /// For several passes. Rows too long to hold get fewer warps if that lets more of them run at
  /// once.
  static RowPlan for_passes(const numerics::LineShape& lines, bool in_quads, const Gpu& gpu) {
    const bool streams =
        lines.length > 16 * max_threads_in_block && lines.count > gpu.multiprocessors;
    return {lines, slots_for(lines, gpu), in_quads, streams ? most_warps / 2 : most_warps};
  }

  /// With nothing to keep for later, long lines can be cut, and a row gets only as many warps as it
  /// takes to fill the GPU.
  static RowPlan for_one_pass(const numerics::LineShape& lines, bool in_quads, const Gpu& gpu) {
    const std::int64_t span = piece_span(lines, gpu);
    const std::int64_t rows = lines.count * numerics::ceil_div(lines.length, span);
    // Blocks of two warps would end faster than the GPU can start them.
    const bool is_one_warp = span <= 2 * 16 * warp_threads && rows >= 32 * gpu.multiprocessors;
    const int warps =
        is_one_warp
            ? 1
            : power_of_two_for(numerics::ceil_div(128 * gpu.multiprocessors, rows), most_warps);
    return {lines, slots_for(lines, gpu, warps), in_quads, warps, span < lines.length ? span : 0};
  }

  /// With nothing to fold, cutting is free, so every long line goes to small blocks.
  static RowPlan for_writing(const numerics::LineShape& lines, bool in_quads, const Gpu& gpu) {
    constexpr int slots = 16;
    constexpr int warps = 4;
    constexpr int one_run = slots * warps * warp_threads;
    const std::int64_t span = balanced_span(lines, 4 * one_run, one_run, gpu);
    if (lines.length <= span) return for_one_pass(lines, in_quads, gpu);
    return {lines, slots, in_quads, warps, span};
  }

  std::int64_t length, span, pieces, rows, blocks;
  int width, slots, lanes, runs, threads;
  bool by_block;
};

template <class T>
bool has_packed_lines(const numerics::Lines<T>& lines) {
  return lines.steps.inner_axes == 0 && lines.steps.outer_stride == 1;
}

/// Of packed lines.
template <class... T>
bool are_quads(std::int64_t length, const numerics::Lines<T>&... lines) {
  return length % 4 == 0 &&
         (... && (lines.starts.inner_axes == 0 && lines.starts.outer_stride % 4 == 0 &&
                  starts_a_quad(lines.data)));
}

/// One thread's part of a row. Threads past the last row take that row again, with no elements, so
/// that every shuffle has all its lanes.
template <int Slots, bool Holds, int Width = 1>
class RowShare {
 public:
  using Values = ThreadValues<Slots>;

  __device__ __forceinline__ explicit RowShare(const RowPlan& plan)
      : lanes_(Slots > 8 && (Width == 1 || !Holds) ? warp_threads : plan.lanes),
        runs_(Holds ? 1 : plan.runs),
        by_block_(plan.by_block) {
    const int member = thread_index() & (lanes_ - 1);
    const int warp = by_block_ ? thread_index() / warp_threads : 0;
    row = by_block_ ? blockIdx.x : grid_thread_index() >> (__ffs(lanes_) - 1);
    const bool exists = row < plan.rows;
    line = row = min(row, plan.rows - 1);
    const std::int64_t start = plan.pieces == 1 ? 0 : take_remainder(line, plan.pieces) * plan.span;
    leads = exists && member == 0 && warp == 0;
    first_ = start + (std::int64_t{warp} * runs_ * run_elements) + (Width * member);
    // A team's warps never pass the end of a piece that is not the line's last.
    left_ = exists ? plan.length - first_ : 0;
    const std::int64_t needed =
        (plan.length - (first_ - (Width * member)) + run_elements - 1) / run_elements;
    if (!Holds) own_runs_ = static_cast<int>(min(std::int64_t{runs_}, needed));
  }

  /// Whether one run is all, so that what it fetched is still there in the next pass.
  static constexpr bool holds = Holds;

  template <class Body>
  __device__ __forceinline__ void for_each_run(const Body& body) const {
    if constexpr (Holds) {
      body(0);
    } else {
#pragma unroll 1
      for (int run = 0; run < own_runs_; ++run) body(run);
    }
  }

  /// The tree of `terms(run)` over the row, for each thread of the team. The whole block calls it.
  template <class Terms>
  __device__ __forceinline__ float sum(const Terms& terms) const {
    float total = 0;
    WarpTree<float, numerics::Add> tree;
    for_each_run([&](int run) {
      const Values values = terms(run);
      auto parts = ThreadValues<packets>::each(
          [&](int i) { return Width == 1 ? values.at[i] : sum_quad(values.at + (Width * i)); });
      total = fold_team<numerics::Add>(parts.at, lanes_);
      if (runs_ > 1) tree.push(total);
    });
    if (runs_ > 1) total = tree.total();
    return (by_block_ ? fold_warps<numerics::Add>(total) : total) + 0.0F;
  }

  /// The m of a softmax. It leaves the last run in `logits`, with -∞ past the end.
  __device__ __forceinline__ float largest(numerics::FloatAddress<const numerics::AnyFloat> from,
                                           Values& logits) const {
    // A NaN is passed over here, but makes the row's sum NaN.
    const auto larger = [](float first, float second) { return fmaxf(first, second); };
    float result = -numerics::infinity;
    for_each_run([&](int run) {
      logits = fetch(from, run, -numerics::infinity);
#pragma unroll
      for (const float logit : logits.at) result = larger(result, logit);
    });
    result = fold_lanes(result, lanes_, larger);
    return (by_block_ ? fold_warps(result, -numerics::infinity, larger) : result) + 0.0F;
  }

  /// The slot's distance from the thread's first, or a number that is none if `position` is not in
  /// this run.
  [[nodiscard]] __device__ __forceinline__ int offset_of(std::int64_t position, int run) const {
    const std::int64_t start = first_ + (std::int64_t{run} * run_elements);
    return position >= start && position < start + run_elements ? static_cast<int>(position - start)
                                                                : -1;
  }
  [[nodiscard]] __device__ __forceinline__ int offset(int slot) const {
    return (slot / Width * Width * lanes_) + (slot % Width);
  }
  [[nodiscard]] __device__ __forceinline__ bool has(int run, int slot) const {
    const std::int64_t left = left_ - (std::int64_t{run} * run_elements);
    return offset(slot) <
           static_cast<int>(max(min(left, std::int64_t{run_elements}), std::int64_t{0}));
  }

  /// `from` is where the line starts.
  __device__ __forceinline__ Values fetch(numerics::FloatAddress<const numerics::AnyFloat> from,
                                          int run, float past_end = 0) const {
    Values values;
    numerics::with_float_type(from.dtype, [&](auto zero) {
      using Stored = decltype(zero);
      const Stored* const elements =
          from.as<Stored>() + first_ + (std::int64_t{run} * run_elements);
      using Elements = Packet<Stored, Width>;
      Floats<Width> filling;
#pragma unroll
      for (float& value : filling.at) value = past_end;
      const Elements absent = packet_of<Stored>(filling);
      Elements loaded[packets];
#pragma unroll
      for (int i = 0; i < packets; ++i)
        loaded[i] = has(run, Width * i)
                        ? *reinterpret_cast<const Elements*>(elements + offset(Width * i))
                        : absent;
      values = Values::each([&](int i) { return loaded[i / Width][i % Width]; });
    });
    return values;
  }

  /// Writes or adds `value(slot)`, which is called for every slot.
  template <class Value>
  __device__ __forceinline__ void put(const numerics::MixedSink& to, int run,
                                      const Value& value) const {
    Values values = Values::each(value);
    if (to.accumulate) {
      const Values old = fetch(to.data, run);
      values = Values::each([&](int i) { return values.at[i] + old.at[i]; });
    }
    numerics::with_float_type(to.data.dtype, [&](auto zero) {
      using Stored = decltype(zero);
      Stored* const elements = to.data.as<Stored>() + first_ + (std::int64_t{run} * run_elements);
#pragma unroll
      for (int i = 0; i < Slots; i += Width) {
        Floats<Width> part;
#pragma unroll
        for (int j = 0; j < Width; ++j) part.at[j] = values.at[i + j];
        if (has(run, i)) store_packet(elements + offset(i), part);
      }
    });
  }

  std::int64_t row, line;
  bool leads;  ///< true in one thread of each row

 private:
  static constexpr int run_elements = Slots * warp_threads;
  static constexpr int packets = Slots / Width;

  int lanes_, runs_;
  int own_runs_ = 1;
  bool by_block_;
  std::int64_t first_, left_;
};

/// Calls `action(std::type_identity<Share>)` for a plan whose slots are from `slots_for`.
template <class Action>
void with_share(const RowPlan& plan, const Action& action) {
  if (plan.width == 4 && plan.runs > 1) return action(std::type_identity<RowShare<16, false, 4>>{});
  if (plan.width == 4) return action(std::type_identity<RowShare<16, true, 4>>{});
  if (plan.runs > 1) return action(std::type_identity<RowShare<16, false>>{});
  if (plan.slots == 4) return action(std::type_identity<RowShare<4, true>>{});
  if (plan.slots == 8) return action(std::type_identity<RowShare<8, true>>{});
  action(std::type_identity<RowShare<16, true>>{});
}

}  // namespace dlops::cuda
