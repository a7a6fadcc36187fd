#include "cuda/kernels.hpp"
#include "cuda/optimizer/table.cuh"

namespace dlops::cuda {

namespace {

constexpr int update_threads = 256;
constexpr int update_chunk = 4 * update_threads;

/// The stream's counters that a step uses.
struct StepCounters {
  unsigned* finished_blocks;
  unsigned* nonfinite;
};

template <class Table>
__global__ void __launch_bounds__(update_threads)
    find_nonfinite_kernel(const __grid_constant__ Table table, Scalar loss_scale,
                          unsigned* nonfinite) {
  await_inputs();
  admit_next_kernel();
  const float unscale = numerics::gradient_factor(loss_scale, false);
  bool found = false;
  table.for_each_chunk(
      update_chunk, [&](const auto& parameter, std::int64_t begin, std::int64_t end, std::int64_t) {
#pragma unroll
        for (int offset = 0; offset < update_chunk; offset += update_threads) {
          const std::int64_t index = begin + offset + threadIdx.x;
          found |= !numerics::is_finite(index < end ? parameter.gradient[index] * unscale : 0.0F);
        }
      });
  if (__syncthreads_or(found ? 1 : 0) != 0 && threadIdx.x == 0) atomicOr(nonfinite, 1);
}

template <int Width, bool HasMoments, class Arrays, class Rule>
__device__ __forceinline__ void update(const Arrays& arrays, std::int64_t index, const Rule& rule) {
  const bool optional_state = arrays.has_optional_state(HasMoments);
  const bool has_first = HasMoments || optional_state;
  const bool has_max = HasMoments && optional_state;
  const auto load_if = [&](bool wanted, const float* array) {
    return wanted ? load<Width>(array + index) : Floats<Width>{};
  };
  const Floats<Width> gradient = load<Width>(arrays.gradient + index);
  Floats<Width> weight = load<Width>(arrays.weight + index);
  Floats<Width> first = load_if(has_first, arrays.first_moment);
  Floats<Width> second = load_if(HasMoments, arrays.second_moment);
  Floats<Width> largest = load_if(has_max, arrays.max_second_moment);
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    numerics::ParameterElement element{weight.at[i], first.at[i], second.at[i], largest.at[i]};
    rule(element, gradient.at[i], optional_state);
    weight.at[i] = element.weight;
    first.at[i] = element.first_moment;
    second.at[i] = element.second_moment;
    largest.at[i] = element.max_second_moment;
  }
  store(arrays.weight + index, weight);
  if constexpr (std::is_same_v<Arrays, MixedParameter>) {
    if (arrays.rounded_weight != nullptr) store(arrays.rounded_weight + index, weight);
  }
  if (has_first) store(arrays.first_moment + index, first);
  if (HasMoments) store(arrays.second_moment + index, second);
  if (has_max) store(arrays.max_second_moment + index, largest);
}

template <class Arrays>
__device__ __forceinline__ bool has_aligned_arrays(const Arrays& arrays) {
  if constexpr (std::is_same_v<Arrays, MixedParameter>) {
    if (!aligned_for_quads(arrays.rounded_weight.raw)) return false;
  }
  return aligned_for_quads(raw(arrays.gradient), raw(arrays.weight), arrays.first_moment,
                           arrays.second_moment, arrays.max_second_moment);
}

/// Every block reads the step count at its start, so the block that ends last advances it.
template <class Settings, class Table>
__global__ void __launch_bounds__(update_threads)
    update_kernel(const __grid_constant__ Table table, Settings settings,
                  numerics::StepControl control, const DeviceErrorState* error,
                  StepCounters counters, bool concludes) {
  __shared__ decltype(settings.rule(0)) shared_rule;
  await_inputs(raw(table.entries[table.entry_of(blockIdx.x)].weight));
  admit_next_kernel();
  // Looked at only later, so that these loads overlap the rule's.
  const auto flagged = error->flagged;
  const unsigned nonfinite = control.skip_nonfinite ? *counters.nonfinite : 0;
  if (threadIdx.x == 0) shared_rule = settings.rule(control.steps_taken());
  __syncthreads();
  const bool skips = flagged != 0 || nonfinite != 0;
  const auto rule = shared_rule;
  if (!skips) {
    table.for_each_chunk(update_chunk, [&](const auto& parameter, std::int64_t begin,
                                           std::int64_t end, std::int64_t) {
      if (end - begin == update_chunk && has_aligned_arrays(parameter)) {
        update<4, Settings::has_moments>(parameter, begin + (4 * thread_index()), rule);
        return;
      }
#pragma unroll 1
      for (std::int64_t index = begin + threadIdx.x; index < end; index += update_threads) {
        update<1, Settings::has_moments>(parameter, index, rule);
      }
    });
  }
  if (concludes && is_last_block(counters.finished_blocks) && threadIdx.x == 0) {
    control.conclude(skips);
    *counters.nonfinite = 0;
  }
}

template <class Optimizer>
void take_step(const Optimizer& op, core::Parameters parameters, core::Workspace workspace) {
  if (workspace.sizing()) return;
  CudaStream& stream = stream_of(workspace);
  const auto settings = numerics::settings_of(op);
  const numerics::StepControl control = numerics::control_of(op);
  const bool concludes =
      control.step != nullptr || control.skipped != nullptr || control.skip_nonfinite;
  const DeviceErrorState* const error = stream.steady_error_state();
  unsigned* const memory = concludes ? stream.counters() : nullptr;
  const StepCounters counters{memory, concludes ? memory + 1 : nullptr};
  if (control.skip_nonfinite) {
    for_each_table(
        parameters, stream, update_chunk, [&]<class Table>(const Table& table, std::size_t) {
          stream.launch(find_nonfinite_kernel<Table>, stream.resident_blocks(table.chunks()),
                        update_threads, table, op.loss_scale, counters.nonfinite);
        });
  }
  for_each_table(parameters, stream, update_chunk,
                 [&]<class Table>(const Table& table, std::size_t first) {
                   stream.launch(update_kernel<std::remove_const_t<decltype(settings)>, Table>,
                                 stream.resident_blocks(table.chunks(), 16), update_threads, table,
                                 settings, control, error, counters,
                                 concludes && first + table.count == parameters.size());
                 });
}

}  // namespace

void list_optimizer_kernels(core::KernelList& kernels) {
  const auto routine = []<class Optimizer>(const Optimizer& op, core::Workspace workspace) {
    core::lower_parameters(op, workspace, take_step<Optimizer>);
  };
  kernels.emplace_back(core::make_kernel<Sgd>("cuda.table", DeviceKind::cuda, routine));
  kernels.emplace_back(core::make_kernel<AdamW>("cuda.table", DeviceKind::cuda, routine));
  kernels.emplace_back(core::make_kernel<Adagrad>("cuda.table", DeviceKind::cuda, routine));
}

}  // namespace dlops::cuda
