// A kernel for each of cuDNN's algorithms. Its saved state is cuDNN's reserve.

#include <fmt/core.h>
#include <limits>

#include "core/lowering/lstm.hpp"
#include "cuda/lstm/cudnn/passes.hpp"
#include "cuda/lstm/lstm.hpp"

namespace dlops::cuda {

namespace {

constexpr std::int64_t most_steps = 65535;

struct Algorithm {
  cudnn::Method method;
  std::string name;

  /// The persistent algorithms multiply in fp32, but their activations are less exact.
  [[nodiscard]] Guarantee guarantee() const {
    return method.algorithm == CUDNN_RNN_ALGO_STANDARD ? Guarantee::accurate
                                                       : Guarantee::approximate;
  }
  [[nodiscard]] Math math() const {
    return method.math == CUDNN_FMA_MATH ? Math::ieee : Math::tf32;
  }
  [[nodiscard]] std::string format() const {
    return fmt::format("{} {}", name, FROM_CUDNN(cudnnGetVersion)());
  }

  [[nodiscard]] cudnn::Plan plan(const LstmForward& op, detail::StreamState& stream) const {
    return cudnn::plan_for(method, core::LstmSizes(op), stream_of(stream).gpu);
  }

  [[nodiscard]] std::string_view refusal(const LstmForward& op, const Stream& stream) const {
    const core::LstmSizes sizes(op);
    if (op.lengths.present()) return "cuDNN needs the lengths on the host";
    if (sizes.drops) return "cuDNN's dropout has other masks";
    if (op.x.numel() == 0) return "cuDNN takes no empty input";
    if (sizes.steps > most_steps) return "cuDNN takes at most 65,535 steps";
    if (sizes.projects && sizes.width >= sizes.hidden) return "cuDNN projects only to fewer units";
    // In double, since the products may pass any integer.
    const double widest = static_cast<double>(std::max({sizes.inputs, 2 * sizes.gates()}));
    if (widest * static_cast<double>(std::max(sizes.rows(), sizes.gates())) *
            static_cast<double>(sizes.cells()) >
        std::numeric_limits<int>::max()) {
      return "cuDNN is not known to work near 2^31 elements";
    }
    const cudnn::Plan found = plan(op, stream.state());
    if (!found.network) return "this algorithm of cuDNN's does not support the problem";
    if (op.saved != nullptr && sizeof(float) * op.saved->memory.numel() < found.space.reserve)
      return "it needs the saved memory that saved_size(stream, op, options) gives";
    return {};
  }
};

Kernel<LstmForward> forward_kernel(const Algorithm& algorithm) {
  Kernel<LstmForward> kernel = core::make_kernel<LstmForward>(
      algorithm.name, DeviceKind::cuda,
      [algorithm](const LstmForward& op, const core::Workspace& workspace) {
        cudnn::run_pass(op, algorithm.plan(op, workspace.stream()), workspace);
        if (op.saved == nullptr || workspace.sizing()) return;
        op.saved->format = algorithm.format();
        op.saved->sizes = core::LstmSizes(op).recorded();
      },
      algorithm.guarantee());
  kernel.refusal = [algorithm](const LstmForward& op, const Stream& stream) {
    std::string_view reason = core::dtype_refusal(op);
    if (reason.empty()) reason = algorithm.refusal(op, stream);
    if (reason.empty() && op.saved != nullptr && op.saved->format == LstmSaved::portable)
      reason = "a graph may rely on the saved state's portable format; clear `format` if none does";
    return reason;
  };
  kernel.saved_bytes = [algorithm](const LstmForward& op, const Stream& stream) {
    return algorithm.plan(op, stream.state()).space.reserve;
  };
  kernel.math = algorithm.math();
  return kernel;
}

Kernel<LstmBackward> backward_kernel(const Algorithm& algorithm) {
  Kernel<LstmBackward> kernel = core::make_kernel<LstmBackward>(
      algorithm.name, DeviceKind::cuda,
      [algorithm](const LstmBackward& op, const core::Workspace& workspace) {
        cudnn::run_pass(op, algorithm.plan(op.forward, workspace.stream()), workspace);
      },
      algorithm.guarantee());
  kernel.refusal = [algorithm](const LstmBackward& op, const Stream& stream) -> std::string_view {
    const LstmSaved& saved = *op.forward.saved;
    if (!saved.format.starts_with(algorithm.name)) return "the state was saved by another kernel";
    if (saved.format != algorithm.format())
      return "the state was saved by another version of cuDNN";
    if (saved.sizes != core::LstmSizes(op.forward).recorded())
      return "the state was saved for other sizes";
    const std::string_view reason = core::dtype_refusal(op);
    return reason.empty() ? algorithm.refusal(op.forward, stream) : reason;
  };
  kernel.math = algorithm.math();
  return kernel;
}

}  // namespace

void list_cudnn_kernels(core::KernelList& kernels) {
  if (!cudnn::library().present()) return;
  for (const Algorithm& algorithm :
       {Algorithm{{CUDNN_RNN_ALGO_STANDARD}, "cuda.cudnn_standard"},
        Algorithm{{CUDNN_RNN_ALGO_STANDARD, CUDNN_DEFAULT_MATH}, "cuda.cudnn_tf32"},
        Algorithm{{CUDNN_RNN_ALGO_PERSIST_STATIC}, "cuda.cudnn_static"},
        Algorithm{{CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H}, "cuda.cudnn_small"},
        Algorithm{{CUDNN_RNN_ALGO_PERSIST_DYNAMIC}, "cuda.cudnn_dynamic"}}) {
    kernels.emplace_back(forward_kernel(algorithm));
    kernels.emplace_back(backward_kernel(algorithm));
  }
}

void list_cudnn_version(std::vector<LibraryVersion>& libraries) {
  if (!cudnn::library().present()) return;
  const std::size_t number = FROM_CUDNN(cudnnGetVersion)();
  libraries.push_back(
      {"cuDNN", fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100)});
}

}  // namespace dlops::cuda
