#include "cuda/device.cuh"
#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

namespace {

using numerics::group_chains;
using numerics::Product;

constexpr int finish_threads = 128;

/// A thread takes `Width` neighbouring outputs, and has 16 floats in flight.
template <int Width>
__global__ void __launch_bounds__(finish_threads) finish_kernel(Product product, PartialSums sums) {
  const std::int64_t first = grid_thread_index() * Width;
  const std::int64_t column = first % product.n;
  const std::int64_t row = first / product.n % product.m;
  const std::int64_t item = first / product.n / product.m;
  const std::int64_t outer = item / product.inner_batch;
  const std::int64_t inner = item % product.inner_batch;
  const numerics::Epilogue& out = product.out;
  const float* from = &sums.first.item(outer, inner)(row, column);
  float* const to = &out.c.item(outer, inner)(row, column);
  await_inputs(from, to);
  admit_next_kernel();
  if (item >= product.batch()) return;

  constexpr int batch = group_chains / Width;
  Floats<Width> total{};
  Floats<Width> group{};
  for (std::int64_t part = 0; part < sums.count; part += batch) {
    Floats<Width> parts[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i, from += sums.stride)
      parts[i] = part + i < sums.count ? load<Width>(from) : Floats<Width>{};
    const bool closes_group = sums.are_chains && (part + batch) % group_chains == 0;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) {
#pragma unroll
      for (int i = 0; i < batch; ++i) group.at[lane] += parts[i].at[lane];
      if (closes_group) total.at[lane] += std::exchange(group.at[lane], 0.0F);
    }
  }

#pragma unroll
  for (int lane = 0; lane < Width; ++lane)
    total.at[lane] = out.result(total.at[lane] + group.at[lane], to + lane, row, column + lane);
  store(to, total);
}

}  // namespace

void finish(const Product& product, const PartialSums& sums, const CudaStream& stream) {
  const std::int64_t outputs = product.batch() * product.m * product.n;
  const bool quads = outputs >= (1 << 17) && has_aligned_quads(product.out.c, product.n) &&
                     has_aligned_quads(sums.first, product.n);
  stream.launch(quads ? finish_kernel<4> : finish_kernel<1>,
                numerics::ceil_div(outputs, quads ? 4 * finish_threads : finish_threads),
                finish_threads, product, sums);
}

}  // namespace dlops::cuda
