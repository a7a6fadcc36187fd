#include "conformance/own_state.hpp"

#include <cmath>

#include "support/settings.hpp"
#include "support/stage.hpp"

namespace dlops::test {
namespace {

LstmForward inference_of(LstmForward op) {
  op.saved = nullptr;
  return op;
}
LstmForward inference_of(const LstmBackward& op) { return inference_of(op.forward); }

template <class Op>
void run_guarded(const Stream& stream, const Op& op, RunOptions options) {
  const GuardedScratch scratch{stream, scratch_bytes(stream, op, options), 1};
  options.scratch = scratch.span();
  run(stream, op, options);
  scratch.check();
}

void run_adapted(const Stream& stream, LstmForward op, const RunOptions& options) {
  const Tensor memory{{saved_size(stream, op, options)}, DType::f32, stream};
  LstmSaved saved{memory};
  if (op.saved != nullptr) {
    run(stream, op, {.policy = Policy::Safe});
    for (const TensorView& result : {op.y, op.hn, op.cn}) {
      if (result.present()) run(stream, Fill{result, NAN});
    }
    op.saved = &saved;
  }
  run_guarded(stream, op, options);
}

void run_adapted(const Stream& stream, LstmBackward op, const RunOptions& options) {
  const Tensor y{op.forward.y.shape(), DType::f32, stream};
  op.forward.y = y;
  const Tensor memory{{saved_size(stream, op.forward, options)}, DType::f32, stream};
  LstmSaved saved{memory};
  op.forward.saved = &saved;
  run_guarded(stream, op.forward, options);
  const std::uint64_t before = checksum(stream, memory);
  run_guarded(stream, op, options);
  if (checksum(stream, memory) != before) throw Mismatch("the saved state has changed");
}

}  // namespace

template <class Op>
OwnStateAdapters<Op>::OwnStateAdapters() {
  for (KernelInfo& info : kernels_) {
    if (info.guarantee == Guarantee::portable) continue;
    const std::string inner = std::exchange(info.name, info.name + " on its own state");
    const Math math = info.math;
    const auto launches = std::make_shared<int>(0);
    const auto refusal = [=](const Op& op, const Stream& stream) {
      // Even to refuse, cuDNN may compile a kernel.
      if (light_pass() && *launches >= 3) return "it has had its share";
      const RunOptions forced{.policy = Policy::Fast, .kernel = inner, .math = math};
      return supports(stream, inference_of(op), forced) ? "" : "its kernel refuses";
    };
    const auto launch = [=](const Op& op, const Stream& stream, std::span<std::byte>) {
      ++*launches;
      run_adapted(stream, op, {.policy = Policy::Fast, .kernel = inner, .math = math});
    };
    add_kernel<Op>({info.name, info.device, info.guarantee, refusal, {}, launch, {}, {}, math});
  }
}

template <class Op>
OwnStateAdapters<Op>::~OwnStateAdapters() {
  for (const KernelInfo& info : kernels_) {
    if (info.guarantee != Guarantee::portable) remove_kernel<Op>(info.name);
  }
}

template class OwnStateAdapters<LstmForward>;
template class OwnStateAdapters<LstmBackward>;

}  // namespace dlops::test
