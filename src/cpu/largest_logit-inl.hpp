// The m of a softmax, compiled once for each target.

#if defined(DLOPS_CPU_LARGEST_LOGIT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_LARGEST_LOGIT_INL
#undef DLOPS_CPU_LARGEST_LOGIT_INL
#else
#define DLOPS_CPU_LARGEST_LOGIT_INL
#endif

#include <algorithm>

#include "cpu/target.hpp"
#include "numerics/loss.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

HWY_INLINE float largest_logit(const float* logits, std::int64_t classes) {
  const hwy::HWY_NAMESPACE::ScalableTag<float> tag;
  constexpr int lanes = static_cast<int>(MaxLanes(tag));
  float largest[lanes];
  std::fill_n(largest, lanes, -numerics::infinity);
  std::int64_t c = 0;
  for (; c + lanes <= classes; c += lanes) {
#pragma omp simd
    for (int lane = 0; lane < lanes; ++lane)
      largest[lane] = numerics::larger_logit(largest[lane], logits[c + lane]);
  }
  float result = -numerics::infinity;
  for (int lane = 0; c > 0 && lane < lanes; ++lane)
    result = numerics::larger_logit(result, largest[lane]);
  for (; c < classes; ++c) result = numerics::larger_logit(result, logits[c]);
  return result + 0.0F;
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
