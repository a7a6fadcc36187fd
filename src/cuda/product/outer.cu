// For so few terms that storing the results is most of the work, as in the weight gradient of a few
// samples. A warp takes a strip of columns. Each lane holds the terms of four, and goes down a few
// rows, whose terms lie in shared memory.

#include "cuda/device.cuh"
#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

namespace {

constexpr int outer_threads = 128;
constexpr int strip_columns = 4 * warp_threads;
constexpr int few_terms = 4;
constexpr int most_outer_terms = 16;

constexpr int outer_rows(std::int64_t terms) { return terms <= few_terms ? 8 : 32; }

template <int Terms>
__global__ void __launch_bounds__(outer_threads)
    outer_kernel(const __grid_constant__ numerics::Product product) {
  constexpr int most_rows = outer_rows(Terms);
  __shared__ __align__(16) float staged[outer_threads / warp_threads][most_rows][Terms];
  auto& from_a = staged[thread_index() / warp_threads];
  const int lane = thread_index() % warp_threads;
  std::int64_t outer = grid_thread_index() / warp_threads;
  const std::int64_t left =
      (strip_columns * take_remainder(outer, numerics::ceil_div(product.n, strip_columns))) +
      (4 * lane);
  const std::int64_t top =
      most_rows * take_remainder(outer, numerics::ceil_div(product.m, most_rows));
  const std::int64_t inner = take_remainder(outer, product.inner_batch);
  const numerics::Matrix<const float> a = product.a.item(outer, inner).from(top, 0);
  const numerics::Matrix<const float> b =
      product.b.item(outer, inner).from(min(left, product.n - 4), 0);
  float* to = product.out.c.item(outer, inner).at(top, left);
  await_inputs(a.data, b.data, to);
  admit_next_kernel();
  if (outer >= product.outer_batch) return;

  Floats<4> from_b[Terms] = {};
#pragma unroll
  for (int term = 0; term < Terms; ++term) {
    if (term < product.k) from_b[term] = load<4>(b.at(0, term));
  }
  const int rows = static_cast<int>(min(product.m - top, std::int64_t{most_rows}));
#pragma unroll
  for (int first = 0; first < most_rows * Terms; first += warp_threads) {
    const int row = lane % most_rows;
    const int term = (first + lane) / most_rows;
    if (term < Terms) from_a[row][term] = row < rows && term < product.k ? a(row, term) : 0.0F;
  }
  __syncwarp();
  if (left >= product.n) return;

#pragma unroll 2
  for (int row = 0; row < rows; ++row, to += product.out.c.row_stride) {
    Floats<4> results = product.out.beta == 0.0F ? Floats<4>{} : load<4>(to);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float sum = 0;
#pragma unroll
      for (int term = 0; term < Terms; ++term)
        sum = numerics::fma(from_a[row][term], from_b[term].at[i], sum);
      results.at[i] = product.out.scaled(sum, results.at[i]);
    }
    store(to, results);
  }
}

}  // namespace

bool is_outer_product(const numerics::Product& product, const Gpu& /*gpu*/) {
  const numerics::Epilogue& out = product.out;
  // With more terms a lane has a long way to go, which only a large product hides.
  const bool is_large = product.batch() * product.m * product.n >= 1 << 21 &&
                        product.m >= outer_rows(most_outer_terms);
  return product.k <= (is_large ? most_outer_terms : few_terms) && product.n >= strip_columns &&
         has_aligned_quads(product.b.transposed(), product.n) &&
         has_aligned_quads(out.c, product.n) && out.bias.data == nullptr &&
         out.preactivation.data == nullptr && out.activation == Activation::none;
}

void multiply_outer(const numerics::Product& product, core::Workspace workspace) {
  if (workspace.sizing()) return;
  const std::int64_t warps = product.batch() *
                             numerics::ceil_div(product.m, outer_rows(product.k)) *
                             numerics::ceil_div(product.n, strip_columns);
  const auto kernel =
      product.k == 1
          ? outer_kernel<1>
          : (product.k <= few_terms ? outer_kernel<few_terms> : outer_kernel<most_outer_terms>);
  stream_of(workspace).launch(kernel, numerics::ceil_div(warps * warp_threads, outer_threads),
                              outer_threads, product);
}

}  // namespace dlops::cuda
