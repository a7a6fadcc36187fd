#include "cuda/product/finish_element.cuh"
#include "cuda/product/mixed.hpp"

namespace dlops::cuda {

namespace {

using numerics::MixedProduct;

constexpr int mixed_finish_threads = 128;
/// The sums' rows are aligned for this many, which a thread takes.
constexpr int thread_outputs = 2;

__global__ void __launch_bounds__(mixed_finish_threads)
    finish_mixed_kernel(const __grid_constant__ MixedProduct product, GroupSums sums) {
  std::int64_t outer = grid_thread_index();
  const float* from = sums.first.data + (outer * thread_outputs);
  const std::int64_t first =
      thread_outputs * take_remainder(outer, numerics::ceil_div(product.n, thread_outputs));
  const std::int64_t row = take_remainder(outer, product.m);
  const std::int64_t inner = take_remainder(outer, product.inner_batch);
  await_inputs();
  admit_next_kernel();
  if (outer >= product.outer_batch) return;

  const numerics::MixedEpilogue& out = product.out;
  const int outputs = first + 1 < product.n ? thread_outputs : 1;
  Floats<thread_outputs> total{};
#pragma unroll 8
  for (std::int64_t group = 0; group < sums.count; ++group, from += sums.stride) {
    const Floats<thread_outputs> part = load<thread_outputs>(from);
#pragma unroll
    for (int i = 0; i < thread_outputs; ++i) total.at[i] += part.at[i];
  }
#pragma unroll 1
  for (int i = 0; i < outputs; ++i) {
    finish_element(out, out.c.item(outer, inner).at(row, first + i), row, first + i,
                   i == 0 ? total.at[0] : total.at[1]);
  }
}

}  // namespace

GroupSums::GroupSums(const MixedProduct& product, std::int64_t groups, core::Workspace& workspace)
    : count(groups) {
  const std::int64_t pitch = numerics::round_up(product.n, thread_outputs);
  const std::int64_t item = product.m * pitch;
  stride = product.batch() * item;
  first = {workspace.take<float>(groups * stride), product.m == 1 ? 0 : pitch,
           product.n == 1 ? 0 : 1, product.inner_batch * item, item};
}

void finish_mixed(const MixedProduct& product, const GroupSums& sums, const CudaStream& stream) {
  stream.launch(finish_mixed_kernel,
                numerics::ceil_div(sums.stride, thread_outputs * mixed_finish_threads),
                mixed_finish_threads, product, sums);
}

}  // namespace dlops::cuda
