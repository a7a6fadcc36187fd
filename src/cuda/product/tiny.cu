// For matrices so small that a tile would be mostly empty, in a batch of any size. A thread takes
// one result, whose terms are one chain.

#include "cuda/product/finish_element.cuh"
#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

namespace {

constexpr int tiny_threads = 128;

__global__ void __launch_bounds__(tiny_threads)
    tiny_kernel(const __grid_constant__ numerics::MixedProduct product) {
  std::int64_t outer = grid_thread_index();
  const std::int64_t column = take_remainder(outer, product.n);
  const std::int64_t row = take_remainder(outer, product.m);
  const std::int64_t inner = take_remainder(outer, product.inner_batch);
  const float* const a = product.a.item(outer, inner).at(row, 0).as();
  const float* const b = product.b.item(outer, inner).at(column, 0).as();
  const auto to = product.out.c.item(outer, inner).at(row, column);
  await_inputs(a, b);
  admit_next_kernel();
  if (outer >= product.outer_batch) return;

  constexpr int batch = 8;  // of loads in flight
  float sum = 0;
#pragma unroll 1
  for (int first = 0; first < product.k; first += batch) {
    float from_a[batch];
    float from_b[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const bool exists = first + i < product.k;
      from_a[i] = exists ? a[(first + i) * product.a.column_stride] : 0.0F;
      from_b[i] = exists ? b[(first + i) * product.b.column_stride] : 0.0F;
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) sum = numerics::fma(from_a[i], from_b[i], sum);
  }
  finish_element(product.out, to, row, column, sum);
}

}  // namespace

bool is_tiny_product(const numerics::Product& product) {
  constexpr std::int64_t most_work = 8192;  // in terms, of which a result's own cost is about ten
  // Alone, a product is waited for, and a tile fetches its terms all at once.
  const std::int64_t most_terms = product.batch() < 256 ? 24 : 64;
  return product.k <= most_terms && product.m * product.n <= most_work / (product.k + 10);
}

void multiply_tiny(const numerics::Product& given, const core::Workspace& workspace) {
  if (workspace.sizing()) return;
  const auto& out = given.out;
  const numerics::MixedProduct product{
      given.m,           given.n,
      given.k,           given.outer_batch,
      given.inner_batch, given.a,
      given.b,           {out.c, out.bias, out.preactivation, out.alpha, out.beta, out.activation}};
  stream_of(workspace).launch(
      tiny_kernel, numerics::ceil_div(product.batch() * product.m * product.n, tiny_threads),
      tiny_threads, product);
}

}  // namespace dlops::cuda
