// The activations of src/numerics for moderate arguments, compiled once for each target. The steps
// are the same, less the choices that only other arguments need.

#if defined(DLOPS_CPU_ACTIVATION_MODERATE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_ACTIVATION_MODERATE_INL
#undef DLOPS_CPU_ACTIVATION_MODERATE_INL
#else
#define DLOPS_CPU_ACTIVATION_MODERATE_INL
#endif

#include "cpu/interleaved-inl.hpp"
#include "numerics/activation.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE::interleaved {

/// Arguments under this size are moderate.
constexpr float moderate_limit(Activation activation) {
  return activation == Activation::gelu ? 13 : (activation == Activation::tanh ? 10 : exp_limit);
}

HWY_INLINE Floats sigmoid(In x) {
  const Floats decay = exp(-abs(x));
  return if_less(x, 0.0F, decay, 1.0F) / (1.0F + decay);
}

HWY_INLINE Floats tanh(In x) {
  const Floats size = abs(x);
  const Floats far = 1.0F - (2.0F / (exp(size + size) + 1.0F));
  const Floats square = if_less(size, 0x1p-20F, 0.0F, size * size);
  const Floats tail = polynomial<numerics::tanh_tail>(square);
  return with_sign_of(if_less(size, 0.7F, fma(square * tail, size, size), far), x);
}

HWY_INLINE Floats gaussian(In x) {
  const Floats minus_half = -0.5F * x;
  const Floats exponent = minus_half * x;
  return exp(exponent, fma(minus_half, x, -exponent));
}

HWY_INLINE Floats normal_cdf(In x, In gaussian_of_x) {
  const Floats size = abs(x);
  const Floats q = (size - 3.0F) / (size + 3.0F);
  const Floats factor = polynomial<numerics::normal_tail_factor>(q);
  const Floats tail = gaussian_of_x * (factor / (size + 1.0F));
  return if_less(x, 0.0F, tail, 1.0F - tail);
}

template <Activation Kind>
HWY_INLINE Floats activate(In x) {
  if constexpr (Kind == Activation::gelu) {
    return flush(x * normal_cdf(x, gaussian(x)));
  } else if constexpr (Kind == Activation::tanh) {
    return tanh(x);
  } else {
    return sigmoid(x);
  }
}

HWY_INLINE Floats gelu_gradient(In x, In grad_y) {
  const Floats bell = gaussian(x);
  return flush(grad_y * fma(x * 0.398942280F, bell, normal_cdf(x, bell)));
}

}  // namespace dlops::cpu::HWY_NAMESPACE::interleaved
HWY_AFTER_NAMESPACE();

#endif
