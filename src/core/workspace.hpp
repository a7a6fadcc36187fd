#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "core/backend.hpp"
#include "core/registry.hpp"
#include "core/stream_state.hpp"
#include "numerics/scalar.hpp"

namespace dlops::core {

/// Carves a kernel's scratch. The kernel's one routine runs twice: first with a workspace that is
/// `sizing()`, which hands out null and must launch nothing, and then with the memory.
/// What a copy of a workspace takes is free again once the copy is gone.
class Workspace {
 public:
  /// For the sizing pass, which leaves its result in `peak`.
  Workspace(const Stream& stream, std::size_t& peak) : state_(&stream.state()), peak_(&peak) {}
  Workspace(const Stream& stream, std::span<std::byte> memory)
      : state_(&stream.state()), memory_(memory.data()) {}

  [[nodiscard]] bool sizing() const { return peak_ != nullptr; }
  [[nodiscard]] detail::StreamState& stream() const { return *state_; }

  template <class T>
  T* take(std::int64_t count) {
    const std::size_t offset = used_;
    used_ += numerics::round_up(count * static_cast<std::int64_t>(sizeof(T)), scratch_alignment);
    if (!sizing()) return count == 0 ? nullptr : reinterpret_cast<T*>(memory_ + offset);
    *peak_ = std::max(*peak_, used_);
    return nullptr;
  }

  /// A view's elements in row-major order: where they lie if it is contiguous, and otherwise in
  /// scratch, where they are copied if `read`. As floats, f16 and bf16 are widened there. Null for
  /// an absent view.
  template <class T, class Void>
  auto* packed(const BasicView<Void>& view, bool read = true) {
    using Result = std::conditional_t<std::is_const_v<Void>, const T, T>;
    const DType dtype = std::is_same_v<T, float> ? DType::f32 : view.dtype();
    return static_cast<Result*>(
        view.contiguous() && dtype == view.dtype() ? view.data() : stage(view, dtype, read));
  }

  numerics::GradientSink packed(const Gradient& gradient) {
    return {packed<float>(gradient, gradient.accumulate), gradient.accumulate};
  }

  /// As `packed<float>`, but a contiguous view stays where it lies in any float dtype.
  template <class Void>
  auto packed_floats(const BasicView<Void>& view, bool read = true) {
    using Address = numerics::FloatAddress<
        std::conditional_t<std::is_const_v<Void>, const numerics::AnyFloat, numerics::AnyFloat>>;
    return view.contiguous() ? Address{view.data(), view.dtype()} : packed<float>(view, read);
  }

  numerics::MixedSink packed_floats(const Gradient& gradient) {
    return {packed_floats<void>(gradient, gradient.accumulate), gradient.accumulate};
  }

  /// Completes an output that came from `packed<float>` or `packed_floats`.
  void write_back(const TensorView& view, const void* data) const {
    if (!sizing() && data != view.data()) unstage(view, data);
  }

  /// As `packed`, but always in scratch.
  void* stage(const ConstTensorView& view, DType dtype, bool read) {
    void* data = take<std::byte>(view.numel() * static_cast<std::int64_t>(size_of(dtype)));
    if (read && !sizing()) state_->copy(view, {data, dtype, Layout(view.shape()), view.device()});
    return data;
  }

 private:
  void unstage(const TensorView& view, const void* data) const {
    state_->copy({data, DType::f32, Layout(view.shape()), view.device()}, view);
  }

  detail::StreamState* state_;
  std::size_t* peak_ = nullptr;
  std::byte* memory_ = nullptr;
  std::size_t used_ = 0;
};

/// A built-in kernel, from a routine that takes the op and a Workspace.
template <class Op, class Routine>
Kernel<Op> make_kernel(std::string name, DeviceKind device, Routine routine,
                       Guarantee guarantee = Guarantee::portable) {
  return {.name = std::move(name),
          .device = device,
          .guarantee = guarantee,
          .refusal = [](const Op& op,
                        const Stream&) { return dtype_refusal(op, Floats::f32_and_narrow); },
          .scratch_bytes =
              [routine](const Op& op, const Stream& stream) {
                std::size_t peak = 0;
                routine(op, Workspace(stream, peak));
                return peak;
              },
          .launch = [routine](
                        const Op& op, const Stream& stream,
                        std::span<std::byte> scratch) { routine(op, Workspace(stream, scratch)); }};
}

template <class Op>
Kernel<Op> only_for_f32(Kernel<Op> kernel) {
  kernel.refusal = [](const Op& op, const Stream&) { return dtype_refusal(op, Floats::f32); };
  return kernel;
}

/// Makes a kernel the one for Math::hopper with factors in this dtype.
template <class Op>
void claim_hopper_math(Kernel<Op>& kernel, DType factors) {
  kernel.math = Math::hopper;
  kernel.refusal = [factors, others = kernel.refusal](const Op& op, const Stream& stream) {
    return factor_dtype(op) == factors ? others(op, stream) : "the factors have another dtype";
  };
}

/// Makes a kernel the one for a GPU's native math, with factors all f16 or all bf16.
template <class Op>
void claim_tensor_cores(Kernel<Op>& kernel) {
  kernel.math = Math::native;
  kernel.refusal = [others = kernel.refusal](const Op& op,
                                             const Stream& stream) -> std::string_view {
    if (!is_narrow(factor_dtype(op))) return "it takes factors that are all f16 or all bf16";
    if (!stream.state().has_tensor_cores) return "it needs a GPU, and a build, from Ampere on";
    return others(op, stream);
  };
}

}  // namespace dlops::core
