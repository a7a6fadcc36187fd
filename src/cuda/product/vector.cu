#include <bit>

#include "cuda/async_copy.cuh"
#include "cuda/product/gemm.hpp"

namespace dlops::cuda {

namespace {

// For a small product with one row, where latency is all. A block takes a few columns of one group.
// It fetches all their terms at once; then a thread runs each chain, and one adds a column's chains
// in order.

using numerics::ceil_div;
using numerics::chain_terms;
using numerics::group_terms;
using numerics::Matrix;
using numerics::Product;

constexpr int vector_threads = chain_terms;
constexpr int pitch = chain_terms + 4;
constexpr int most_staged_chains = 40;  ///< a's and b's together
constexpr int shared_bytes = ((most_staged_chains * pitch) + warp_threads) * float_bytes;

struct Cut {
  int column_bits;  ///< a block has 2^this columns
  unsigned strips;
  unsigned groups;
  std::int64_t group_stride;  ///< of the output
};

/// Lays out `1 << row_bits` rows as [chain][row][term], with zeros where they end.
__device__ void stage(const Matrix<const float>& from, int rows, int row_bits, int terms,
                      float* to) {
  // Each of a chain's copies is a step on from the one before, along the rows or the terms.
  const int copies = 1 << row_bits;
  const bool rows_adjacent = from.row_stride == 1;
  const int first_row = rows_adjacent ? thread_index() & (copies - 1) : 0;
  const int first_term = rows_adjacent ? thread_index() >> row_bits : thread_index();
  const int row_step = rows_adjacent ? 0 : 1;
  const int term_step = rows_adjacent ? chain_terms >> row_bits : 0;
  const std::int64_t from_step = (row_step * from.row_stride) + (term_step * from.column_stride);
  const int to_step = ((row_step * pitch) + term_step) * float_bytes;
#pragma unroll 1
  for (int copy = 0; copy < copies; ++copy) {
    const bool has_row = first_row + (copy * row_step) < rows;
    const int terms_left = has_row ? terms - first_term - (copy * term_step) : 0;
    const float* source = &from(first_row, first_term) + (copy * from_step);
    SharedAddress target = address_of(to + (first_row * pitch) + first_term) + (copy * to_step);
#pragma unroll 1
    for (int term = 0; term < terms; term += chain_terms) {
      start_copy<1>(target, source, term < terms_left);
      source += chain_terms * from.column_stride;
      target += copies * pitch * float_bytes;
    }
  }
}

__global__ void __launch_bounds__(vector_threads, 1)
    vector_kernel(const __grid_constant__ Product product, Cut cut) {
  extern __shared__ __align__(16) float staged[];
  float* const chain_sums = staged + (most_staged_chains * pitch);
  const int width = 1 << cut.column_bits;
  const std::int64_t left = std::int64_t{blockIdx.x % cut.strips} * width;
  const unsigned group = blockIdx.x / cut.strips % cut.groups;
  const unsigned item = blockIdx.x / cut.strips / cut.groups;
  const unsigned outer = item / static_cast<unsigned>(product.inner_batch);
  const unsigned inner = item % static_cast<unsigned>(product.inner_batch);
  const std::int64_t first_term = std::int64_t{group} * group_terms;
  const int terms = static_cast<int>(std::min<std::int64_t>(+group_terms, product.k - first_term));
  const int chains = (terms + chain_terms - 1) / chain_terms;
  const int columns = static_cast<int>(std::min<std::int64_t>(width, product.n - left));
  Matrix<const float> a = product.a.item(outer, inner);
  Matrix<const float> b = product.b.item(outer, inner);
  a.data = &a(0, first_term);
  b.data = &b(left, first_term);

  await_inputs(a.data, b.data);
  admit_next_kernel();
  stage(a, 1, 0, terms, staged);
  stage(b, columns, cut.column_bits, terms, staged + (chains * pitch));
  close_copy_group();
  await_copy_groups<0>();
  if (thread_index() >= warp_threads) return;

  if (thread_index() < chains * width) {
    const float* const own_a = staged + ((thread_index() >> cut.column_bits) * pitch);
    const float* const own_b = staged + ((chains + thread_index()) * pitch);
    float sum = 0;
    const int own_terms = terms - ((thread_index() >> cut.column_bits) * chain_terms);
    constexpr int batch = 16;  // of loads, so that the chain seldom waits for one
#pragma unroll 1
    for (int term = 0; term < chain_terms && term < own_terms; term += 4 * batch) {
      Floats<4> from_a[batch];
      Floats<4> from_b[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        from_a[i] = load<4>(own_a + term + (4 * i));
        from_b[i] = load<4>(own_b + term + (4 * i));
      }
#pragma unroll
      for (int i = 0; i < 4 * batch; ++i)
        sum = numerics::fma(from_a[i / 4].at[i % 4], from_b[i / 4].at[i % 4], sum);
    }
    chain_sums[thread_index()] = sum;
  }
  __syncwarp();
  if (thread_index() >= columns) return;

  float total = 0;
#pragma unroll 1
  for (int chain = 0; chain < chains; ++chain)
    total += chain_sums[(chain * width) + thread_index()];
  const numerics::Epilogue& out = product.out;
  const std::int64_t column = left + thread_index();
  float* const to = &out.c.item(outer, inner)(0, column) + (group * cut.group_stride);
  *to = out.result(total, to, 0, column);
}

/// As many columns as give each lane of a warp a chain, within the shared memory.
int column_bits_for(std::int64_t terms) {
  const std::int64_t chains = ceil_div(terms, chain_terms);
  return chains <= 4 ? 3 : chains <= 8 ? 2 : 0;
}

void multiply_row(const Product& product, core::Workspace& workspace) {
  const std::int64_t groups = ceil_div(product.k, group_terms);
  const std::int64_t outputs = product.batch() * product.n;
  const Matrix<float> sums =
      packed_sums(product, workspace.take<float>(groups > 1 ? groups * outputs : 0));
  if (workspace.sizing()) return;

  const int column_bits = column_bits_for(product.k);
  const std::int64_t strips = ceil_div(product.n, 1 << column_bits);
  Product launched = product;
  if (groups > 1) launched.out = {.c = sums};
  const CudaStream& stream = stream_of(workspace);
  Cut cut{column_bits, static_cast<unsigned>(strips), static_cast<unsigned>(groups), outputs};
  const std::int64_t blocks = product.batch() * groups * strips;
  void* arguments[] = {&launched, &cut};
  stream.launch(reinterpret_cast<const void*>(vector_kernel), CudaStream::grid_of(blocks),
                vector_threads, stream.gpu.spreading_shared_bytes(shared_bytes, blocks), arguments);
  if (groups > 1) finish(product, {sums, outputs, groups, false}, stream);
}

}  // namespace

bool is_small_vector_product(const Product& product, const Gpu& gpu) {
  constexpr int fewest_terms = 64;
  if (std::min(product.m, product.n) != 1 || product.k < fewest_terms) return false;
  const std::int64_t strips = ceil_div(product.m * product.n, 1 << column_bits_for(product.k));
  // A dot product has no use for tiles, however long it is.
  const std::int64_t groups = product.m == product.n ? 1 : ceil_div(product.k, group_terms);
  // In a batch, a tile's one row would also run its whole chains one after another.
  const bool tiles_are_slow = product.batch() > 1 && product.k >= chain_terms;
  if (tiles_are_slow && strips == 1) return true;
  return product.batch() * strips <= (tiles_are_slow ? 6 : 1) * gpu.multiprocessors / groups;
}

void multiply_vector(const Product& product, core::Workspace workspace) {
  if (product.m == 1) {
    multiply_row(product, workspace);
  } else {
    multiply_row(product.transposed(), workspace);
  }
}

}  // namespace dlops::cuda
