#include "cuda/kernels.hpp"
#include "core/lowering/lstm.hpp"
#include "cuda/lstm/lstm.hpp"
#include "cuda/lstm/persistent/plan.hpp"
#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

namespace {

std::string_view persistent_refusal(const core::LstmSizes& sizes, const Stream& stream) {
  using namespace lstm::persistent;
  const Gpu& gpu = stream_of(stream.state()).gpu;
  if (sizes.projects) return "it takes no projection";
  if (bands_of(sizes.hidden) > most_bands) return "it takes at most 1,024 hidden units";
  if (!gpu.launches_at_once) return "this GPU has no cooperative launch";
  if (std::max(forward_cut(sizes.hidden).blocks(), backward_cut(sizes.hidden).blocks()) >
      gpu.multiprocessors) {
    return "the recurrent weights do not fit in this GPU's registers";
  }
  return {};
}

}  // namespace

void list_lstm_kernels(core::KernelList& kernels) {
  const auto routines = [](auto forward, auto backward) {
    return core::LstmRoutines{
        multiply_planned, activation_backward, drop, check_lengths, move_rows, forward, backward};
  };
  core::list_lstm_kernels(kernels, "cuda.persistent", DeviceKind::cuda,
                          routines(lstm::persistent::forward, lstm::persistent::backward),
                          persistent_refusal);
  core::list_lstm_kernels(kernels, "cuda.stepwise", DeviceKind::cuda,
                          routines(lstm::stepwise::forward, lstm::stepwise::backward));
  // Last, since each is slower than the above.
  list_cudnn_kernels(kernels);
}

}  // namespace dlops::cuda
