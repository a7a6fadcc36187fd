// For so few terms that storing the results is all the work, as in the weight gradient of one
// sample. A thread holds the terms of four columns, and goes down a few rows.

#include "cuda/device.cuh"
#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

namespace {

constexpr int outer_threads = 256;
constexpr int outer_rows = 8;
constexpr int most_outer_terms = 4;

template <int Terms>
__global__ void __launch_bounds__(outer_threads)
    outer_kernel(const __grid_constant__ numerics::Product product) {
  std::int64_t outer = grid_thread_index();
  const std::int64_t left = 4 * take_remainder(outer, product.n / 4);
  const std::int64_t top =
      outer_rows * take_remainder(outer, (product.m + outer_rows - 1) / outer_rows);
  const std::int64_t inner = take_remainder(outer, product.inner_batch);
  const numerics::Matrix<const float> a = product.a.item(outer, inner).from(top, 0);
  const numerics::Matrix<const float> b = product.b.item(outer, inner).from(left, 0);
  float* to = product.out.c.item(outer, inner).at(top, left);
  await_inputs(a.data, b.data, to);
  admit_next_kernel();
  if (outer >= product.outer_batch) return;

  const int rows = static_cast<int>(min(product.m - top, std::int64_t{outer_rows}));
  float from_a[outer_rows][Terms];
  float from_b[4][Terms];
#pragma unroll
  for (int term = 0; term < Terms; ++term) {
#pragma unroll
    for (int i = 0; i < outer_rows; ++i)
      from_a[i][term] = i < rows && term < product.k ? a(i, term) : 0.0F;
#pragma unroll
    for (int i = 0; i < 4; ++i) from_b[i][term] = term < product.k ? b(i, term) : 0.0F;
  }
#pragma unroll
  for (int row = 0; row < outer_rows; ++row, to += product.out.c.row_stride) {
    if (row >= rows) return;
    Floats<4> results = product.out.beta == 0.0F ? Floats<4>{} : load<4>(to);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float sum = 0;
#pragma unroll
      for (int term = 0; term < Terms; ++term)
        sum = numerics::fma(from_a[row][term], from_b[i][term], sum);
      results.at[i] = product.out.scaled(sum, results.at[i]);
    }
    store(to, results);
  }
}

}  // namespace

bool is_outer_product(const numerics::Product& product, const Gpu& /*gpu*/) {
  const numerics::Epilogue& out = product.out;
  return product.k <= most_outer_terms && product.n >= 4 * warp_threads &&
         has_aligned_quads(out.c, product.n) && out.bias.data == nullptr &&
         out.preactivation.data == nullptr && out.activation == Activation::none;
}

void multiply_outer(const numerics::Product& product, core::Workspace workspace) {
  if (workspace.sizing()) return;
  const std::int64_t threads =
      product.batch() * numerics::ceil_div(product.m, outer_rows) * (product.n / 4);
  stream_of(workspace).launch(product.k == 1 ? outer_kernel<1> : outer_kernel<most_outer_terms>,
                              numerics::ceil_div(threads, outer_threads), outer_threads, product);
}

}  // namespace dlops::cuda
