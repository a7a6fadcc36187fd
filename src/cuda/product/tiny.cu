// For matrices so small that a tile would be mostly empty, in a batch of any size. A thread takes a
// few results of one column, whose terms are one chain.

#include "cuda/device.cuh"
#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

namespace {

constexpr int tiny_threads = 128;

template <int Rows>
__global__ void __launch_bounds__(tiny_threads)
    tiny_kernel(const __grid_constant__ numerics::Product product) {
  std::int64_t outer = grid_thread_index();
  const std::int64_t column = take_remainder(outer, product.n);
  const std::int64_t top = Rows * take_remainder(outer, (product.m + Rows - 1) / Rows);
  const std::int64_t inner = take_remainder(outer, product.inner_batch);
  const int rows = static_cast<int>(min(product.m - top, std::int64_t{Rows}));
  const float* a = product.a.item(outer, inner).at(top, 0);
  const float* b = product.b.item(outer, inner).at(column, 0);
  float* to = product.out.c.item(outer, inner).at(top, column);
  await_inputs(a, b, to);
  admit_next_kernel();
  if (outer >= product.outer_batch) return;

  float sums[Rows] = {};
#pragma unroll(Rows == 1 ? 16 : 4)
  for (int term = 0; term < static_cast<int>(product.k); ++term) {
#pragma unroll
    for (int i = 0; i < Rows; ++i)
      sums[i] = numerics::fma(a[min(i, rows - 1) * product.a.row_stride], *b, sums[i]);
    a += product.a.column_stride;
    b += product.b.column_stride;
  }
  const numerics::Epilogue& out = product.out;
#pragma unroll 1
  for (int row = 0; row < rows; ++row, to += out.c.row_stride) {
    *to = out.result(sums[0], to, top + row, column);
#pragma unroll
    for (int i = 1; i < Rows; ++i) sums[i - 1] = sums[i];
  }
}

}  // namespace

bool is_tiny_product(const numerics::Product& product, const Gpu& /*gpu*/) {
  constexpr std::int64_t most_work = 8192;  // in terms, of which a result's own cost is about ten
  // A tile takes long to start and to store, however few its terms and however thin its matrix.
  if (product.batch() > 1 && product.k <= 8 && std::min(product.m, product.n) <= 24 &&
      product.batch() * product.m * product.n >= 1 << 19)
    return true;
  // A small batch is waited for, and a tile fetches its terms all at once.
  const std::int64_t most_terms =
      std::clamp<std::int64_t>(product.batch() / 8, 16, numerics::chain_terms);
  return product.k <= most_terms && product.m * product.n <= most_work / (product.k + 10);
}

void multiply_tiny(const numerics::Product& product, core::Workspace workspace) {
  if (workspace.sizing()) return;
  const CudaStream& stream = stream_of(workspace);
  const std::int64_t columns = product.batch() * product.n;
  const bool fills_gpu = columns * product.m > std::int64_t{4096} * stream.gpu.multiprocessors;
  const int rows = fills_gpu && product.m >= 3 ? 4 : 1;
  stream.launch(rows == 4 ? tiny_kernel<4> : tiny_kernel<1>,
                numerics::ceil_div(columns * numerics::ceil_div(product.m, rows), tiny_threads),
                tiny_threads, product);
}

}  // namespace dlops::cuda
