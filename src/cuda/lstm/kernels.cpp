#include "cuda/kernels.hpp"
#include "core/lowering/lstm.hpp"
#include "cuda/lstm/lstm.hpp"
#include "cuda/lstm/persistent/plan.hpp"
#include "cuda/lstm/tensor/plan.hpp"
#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

namespace {

int smallest_scalar_team(std::int64_t hidden) {
  using namespace lstm::persistent;
  return static_cast<int>(std::max(forward_cut(hidden).blocks(), backward_cut(hidden).blocks()));
}

template <int (*SmallestTeam)(std::int64_t)>
std::string_view persistent_refusal(const core::LstmSizes& sizes, const Stream& stream) {
  const Gpu& gpu = stream_of(stream.state()).gpu;
  if (sizes.projects) return "it takes no projection";
  if (lstm::bands_of(sizes.hidden) > lstm::most_bands) return "it takes at most 1,024 hidden units";
  if (!gpu.launches_at_once) return "this GPU has no cooperative launch";
  if (SmallestTeam(sizes.hidden) > gpu.multiprocessors)
    return "the recurrent weights do not fit in this GPU's registers";
  return {};
}

std::string_view per_sample_refusal(const core::LstmSizes& sizes, const Stream& stream) {
  using namespace lstm::per_sample;
  const Gpu& gpu = stream_of(stream.state()).gpu;
  const bool is_cluster = padded_bands(sizes.hidden) > 1;
  // Past this, `cuda.persistent` gains more by reading a weight once for several samples.
  const int most_warps_each = is_cluster ? 14 : 40;
  if (sizes.projects) return "it takes no projection";
  if (sizes.hidden > most_hidden) return "it takes at most 256 hidden units";
  if (is_cluster && !gpu.has_clusters())
    return "past 64 hidden units it needs a GPU, and a build, from Hopper on";
  if (padded_bands(sizes.hidden) > 2 && sizes.steps < 16)
    return "there are too few steps to pay for loading the weights once for each sample";
  if (sizes.samples * sizes.directions * warps_for(sizes.hidden) >
      most_warps_each * gpu.multiprocessors)
    return "the batch is too large for each sample to have its own blocks";
  return {};
}

}  // namespace

void list_lstm_kernels(core::KernelList& kernels) {
  using namespace lstm;
  const auto list = [&](const char* name, bool on_tensor_cores, auto forward, auto backward,
                        core::LstmRefusal refusal) {
    core::list_lstm_kernels(
        kernels, name, DeviceKind::cuda,
        {on_tensor_cores ? multiply_on_tensor_cores : multiply_widened, activation_backward, drop,
         check_lengths, move_rows, forward, backward, DType::f32, on_tensor_cores,
         [](const numerics::Conversions& all, detail::StreamState& state) {
           convert(all, stream_of(state));
         }},
        refusal);
  };
  list("cuda.mma_persistent", true, tensor::forward, tensor::backward,
       persistent_refusal<tensor::smallest_team>);
  list("cuda.mma_stepwise", true, stepwise::forward, stepwise::backward, nullptr);
  list("cuda.per_sample", false, per_sample::forward, per_sample::backward, per_sample_refusal);
  list("cuda.persistent", false, persistent::forward, persistent::backward,
       persistent_refusal<smallest_scalar_team>);
  list("cuda.stepwise", false, stepwise::forward, stepwise::backward, nullptr);
  list_cudnn_kernels(kernels);
}

}  // namespace dlops::cuda
