#include <algorithm>
#include <cstring>

#include "cpu/floats-inl.hpp"
#include "cpu/floats.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> run_tag;
constexpr auto run_lanes = static_cast<std::int64_t>(hn::MaxLanes(run_tag));

template <class Narrow>
void widen(const Narrow* from, std::int64_t stride, float* to, std::int64_t to_stride,
           std::int64_t count) {
  std::int64_t done = 0;
  if (stride == 1 && to_stride == 1) {
    for (; done + run_lanes <= count; done += run_lanes)
      hn::StoreU(load_floats(run_tag, from + done), run_tag, to + done);
  }
  for (; done < count; ++done) to[done * to_stride] = from[done * stride];
}

template <class Narrow>
void narrow(const float* from, std::int64_t stride, Narrow* to, std::int64_t to_stride,
            std::int64_t count) {
  std::int64_t done = 0;
  if constexpr (converts_f16 && std::is_same_v<Narrow, numerics::F16>) {
    const hn::Rebind<hwy::float16_t, decltype(run_tag)> halves;
    const hn::RebindToUnsigned<decltype(halves)> words;
    for (; stride == 1 && to_stride == 1 && done + run_lanes <= count; done += run_lanes) {
      hn::StoreU(hn::BitCast(words, hn::DemoteTo(halves, hn::LoadU(run_tag, from + done))), words,
                 &to[done].bits);
    }
  }
  for (; done < count; ++done) to[done * to_stride].bits = Narrow::from(from[done * stride]).bits;
}

template <std::size_t Bytes>
void copy_run(Source from, std::int64_t from_stride, Destination to, std::int64_t to_stride,
              std::int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to.raw, from.raw, count * Bytes);
    return;
  }
  for (std::int64_t i = 0; i < count; ++i)
    std::memcpy((to + (i * to_stride)).raw, (from + (i * from_stride)).raw, Bytes);
}

void convert_run(Source from, std::int64_t from_stride, Destination to, std::int64_t to_stride,
                 std::int64_t count) {
  using numerics::Bf16;
  using numerics::F16;
  if (count == 0) return;
  if (from.dtype == to.dtype) {
    (from.is_f32() ? copy_run<4> : copy_run<2>)(from, from_stride, to, to_stride, count);
  } else if (to.is_f32()) {
    from.dtype == DType::f16 ? widen(from.as<F16>(), from_stride, to.as(), to_stride, count)
                             : widen(from.as<Bf16>(), from_stride, to.as(), to_stride, count);
  } else if (from.is_f32()) {
    to.dtype == DType::f16 ? narrow(from.as(), from_stride, to.as<F16>(), to_stride, count)
                           : narrow(from.as(), from_stride, to.as<Bf16>(), to_stride, count);
  } else {
    float wide[run_floats];
    for (std::int64_t done = 0; done < count; done += run_floats) {
      const std::int64_t part = std::min<std::int64_t>(run_floats, count - done);
      convert_run(from + (done * from_stride), from_stride, wide, 1, part);
      convert_run(wide, 1, to + (done * to_stride), to_stride, part);
    }
  }
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(convert_run);

Convert converter() { return DLOPS_DISPATCH(convert_run); }

}  // namespace dlops::cpu
#endif
