#include "cuda/device.cuh"
#include "cuda/runtime/stream.hpp"

namespace dlops::cuda {

namespace {

/// One warp, with a lane for each value. It records the first bad one unless an error is pending.
__global__ void check_values_kernel(const __grid_constant__ core::ViewedValues viewed,
                                    ErrorRecord error) {
  await_inputs();
  admit_next_kernel();
  const bool has_value = thread_index() < viewed.count;
  const core::ViewedValue& own = viewed.values[has_value ? thread_index() : 0];
  const double value = own.read();
  const unsigned bad_lanes = __ballot_sync(whole_warp, has_value && !own.range.holds(value));
  if (thread_index() + 1 != __ffs(static_cast<int>(bad_lanes))) return;
  raise(error, {.bad_value = {viewed.op, own, value}});
}

}  // namespace

void CudaStream::check_values(const core::ViewedValues& values) {
  launch(check_values_kernel, 1, warp_threads, values, error_record());
}

}  // namespace dlops::cuda
