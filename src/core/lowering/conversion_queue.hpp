#pragma once

#include "core/workspace.hpp"
#include "numerics/copy.hpp"

namespace dlops::core {

/// A workspace's `packed<float>` and `write_back`, with the copies of packed 16-bit views put off
/// so that several share a launch. `flush` comes before any launch that could meet them, and last.
class ConversionQueue {
 public:
  using Convert = void (*)(const numerics::Conversions&, detail::StreamState&);

  /// Without `convert`, nothing is put off.
  ConversionQueue(Workspace& workspace, Convert convert)
      : workspace_(workspace), convert_(convert) {}

  template <class Void>
  auto* packed(const BasicView<Void>& view, bool read = true) {
    if (!can_wait(view)) {
      if (!view.contiguous()) flush();
      return workspace_.packed<float>(view, read);
    }
    auto* const data = workspace_.packed<float>(view, false);
    if (read) add({view.data(), view.dtype()}, const_cast<float*>(data), view.numel());
    return data;
  }

  numerics::GradientSink packed(const Gradient& gradient) {
    return {packed<void>(gradient, gradient.accumulate), gradient.accumulate};
  }

  void write_back(const TensorView& view, const float* data) {
    if (can_wait(view)) return add(data, {view.data(), view.dtype()}, view.numel());
    if (data != view.data()) flush();
    workspace_.write_back(view, data);
  }

  void flush() {
    if (waiting_.count > 0) convert_(waiting_, workspace_.stream());
    waiting_.count = 0;
  }

 private:
  [[nodiscard]] bool can_wait(const ConstTensorView& view) const {
    return is_narrow(view.dtype()) && convert_ != nullptr && !workspace_.sizing() &&
           view.contiguous() && view.numel() > 0;
  }

  void add(numerics::FloatAddress<const numerics::AnyFloat> from,
           numerics::FloatAddress<numerics::AnyFloat> to, std::int64_t size) {
    // Scratch that a waiting copy reads may have been taken again.
    const bool turns = waiting_.count > 0 && waiting_.each[0].to.is_f32() != to.is_f32();
    if (turns || waiting_.count == numerics::Conversions::most) flush();
    waiting_.each[waiting_.count++] = {from, to, size};
  }

  Workspace& workspace_;
  Convert convert_;
  numerics::Conversions waiting_;
};

}  // namespace dlops::core
