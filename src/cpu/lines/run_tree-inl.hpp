// The tree sum of one run, folded in registers. Compiled once for each target.

#if defined(DLOPS_CPU_RUN_TREE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_RUN_TREE_INL
#undef DLOPS_CPU_RUN_TREE_INL
#else
#define DLOPS_CPU_RUN_TREE_INL
#endif

#include "cpu/floats-inl.hpp"
#include "cpu/tree_sum.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

// Elsewhere a masked load may touch memory past the run.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

using TreeLanes = hn::ScalableTag<float>;
inline constexpr int tree_lanes = static_cast<int>(hn::MaxLanes(TreeLanes{}));

/// The sums of neighbours: those of `front` in the lower half.
HWY_INLINE hn::Vec<TreeLanes> add_pairs(hn::Vec<TreeLanes> front, hn::Vec<TreeLanes> back) {
  return hn::Add(hn::ConcatEven(TreeLanes{}, back, front), hn::ConcatOdd(TreeLanes{}, back, front));
}

/// The trees of each `Vectors` neighbouring terms, of which those from `count` on are +0.
template <int Vectors, bool IsWhole>
HWY_INLINE hn::Vec<TreeLanes> subtrees_of(const float* terms, int count) {
  const TreeLanes tag;
  if (!IsWhole && count <= 0) return hn::Zero(tag);
  if constexpr (Vectors == 1) {
    return IsWhole ? hn::LoadU(tag, terms)
                   : hn::MaskedLoad(hn::FirstN(tag, std::min(count, tree_lanes)), tag, terms);
  } else {
    constexpr int half = Vectors / 2 * tree_lanes;
    return add_pairs(subtrees_of<Vectors / 2, IsWhole>(terms, count),
                     subtrees_of<Vectors / 2, IsWhole>(terms + half, count - half));
  }
}

/// Of at most `run_floats` terms.
inline float run_tree(const float* terms, int count) {
  constexpr int fan_in = 8;
  constexpr int group = fan_in * tree_lanes;
  alignas(64) float sums[run_floats / fan_in];
  for (; count > group; count = (count + fan_in - 1) / fan_in, terms = sums) {
    for (int first = 0; first < count; first += group) {
      hn::Store(count - first >= group ? subtrees_of<fan_in, true>(terms + first, group)
                                       : subtrees_of<fan_in, false>(terms + first, count - first),
                TreeLanes{}, sums + (first / fan_in));
    }
  }
  auto total = subtrees_of<fan_in, false>(terms, count);
  for (int left = tree_lanes; left > 1; left /= 2) total = add_pairs(total, total);
  return hn::GetLane(total) + 0.0F;
}

#else

inline float run_tree(const float* terms, int count) {
  return tree_sum<float>(0, count, [=](std::int64_t i) { return terms[i]; });
}

#endif

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
