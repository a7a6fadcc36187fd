// The tensor-core product for batches of small matrices, where starting a block for each tile would
// take longer than its terms. A warp has a tile, and each lane loads its own factors at any
// strides.

#include "cuda/mma.cuh"
#include "cuda/product/finish_element.cuh"
#include "cuda/product/tensor/unit.cuh"

namespace dlops::cuda::tensor {

namespace {

constexpr int direct_columns = 32;
constexpr int direct_warps = 4;

/// A lane's `Count` rows of an operand, which lie eight apart. Past the matrix they repeat its last
/// row, which reaches only results that are dropped.
template <int Count>
class LaneRows {
 public:
  __device__ __forceinline__ LaneRows(const numerics::Matrix<const std::uint16_t>& matrix,
                                      Item item, int first, int size)
      : step_(matrix.column_stride) {
    const int lane = thread_index() % warp_threads;
    const auto own = matrix.item(item.outer, item.inner).from(0, 2 * (lane % 4));
#pragma unroll
    for (int i = 0; i < Count; ++i)
      rows_[i] = own.at(min(first + (8 * i) + (lane / 4), size - 1), 0);
  }

  /// The lane's two of the next eight terms, with zeros from `terms_left` on.
  __device__ __forceinline__ void load_pairs(int terms_left, unsigned (&pairs)[Count]) {
    const int own_terms = terms_left - (2 * (thread_index() % 4));
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      pairs[i] =
          __byte_perm(own_terms > 0 ? rows_[i][0] : 0, own_terms > 1 ? rows_[i][step_] : 0, 0x5410);
      rows_[i] += 8 * step_;
    }
  }

 private:
  const std::uint16_t* rows_[Count];
  std::int64_t step_;
};

/// Padded, so that the lanes' pairs fall in different banks.
using DirectSums = float[mma_rows][direct_columns + 8];

/// Each lane takes a column.
__device__ __forceinline__ void finish_tile(const TileWork& work,
                                            const Unit<mma_rows, direct_columns>& unit,
                                            const DirectSums& sums) {
  const numerics::MixedEpilogue& out = work.out;
  const int lane = thread_index() % warp_threads;
  const int column = unit.left + lane;
  const int rows = column < work.n ? min(mma_rows, work.m - unit.top) : 0;
  const auto c = out.c.item(unit.item.outer, unit.item.inner).from(unit.top, column);
  if (out.beta != 0.0F || out.bias.data != nullptr || out.preactivation.data != nullptr ||
      out.activation != Activation::none) {
#pragma unroll 1
    for (int row = 0; row < rows; ++row)
      finish_element(out, c.at(row, 0), unit.top + row, column, sums[row][lane]);
    return;
  }
  numerics::with_float_type(c.data.dtype, [&](auto zero) {
    auto* to = c.data.as<decltype(zero)>();
#pragma unroll 4
    for (int row = 0; row < rows; ++row, to += c.row_stride)
      *to = round_to<decltype(zero)>(out.alpha * (sums[row][lane] + 0.0F));
  });
}

__global__ void __launch_bounds__(direct_warps* warp_threads, 8)
    direct_kernel([[maybe_unused]] const __grid_constant__ RawLaunch launch) {
#if __CUDA_ARCH__ >= 800
  constexpr int parts = direct_columns / mma_columns;
  __shared__ __align__(8) DirectSums turned[direct_warps];
  const int warp = thread_index() / warp_threads;
  const unsigned index = (blockIdx.x * direct_warps) + warp;
  const Unit<mma_rows, direct_columns> unit(launch, min(index, launch.units - 1));
  LaneRows<mma_rows / 8> a(launch.a, unit.item, unit.top, launch.m);
  LaneRows<parts> b(launch.b, unit.item, unit.left, launch.n);
  await_inputs();
  admit_next_kernel();
  if (index >= launch.units) return;

  float sums[parts][4] = {};
#pragma unroll 1
  for (int left = launch.k; left > 0; left -= mma_terms) {
    unsigned rows[2][2] = {};
    unsigned columns[2][parts] = {};
    a.load_pairs(left, rows[0]);
    b.load_pairs(left, columns[0]);
    a.load_pairs(left - 8, rows[1]);
    b.load_pairs(left - 8, columns[1]);
    with_constant(launch.is_f16, [&](auto is_f16) {
#pragma unroll
      for (int i = 0; i < parts; ++i)
        add_product<is_f16.value>(sums[i], {rows[0][0], rows[0][1], rows[1][0], rows[1][1]},
                                  {columns[0][i], columns[1][i]});
    });
  }
  const int lane = thread_index() % warp_threads;
#pragma unroll
  for (int i = 0; i < parts; ++i) {
    const int column = (i * mma_columns) + (2 * (lane % 4));
    store(&turned[warp][lane / 4][column], Floats<2>{sums[i][0], sums[i][1]});
    store(&turned[warp][(lane / 4) + 8][column], Floats<2>{sums[i][2], sums[i][3]});
  }
  __syncwarp();
  finish_tile(launch, unit, turned[warp]);
#endif
}

}  // namespace

std::span<const TileKernel> direct_kernels() {
  static const TileKernel kernel{
      Instruction::direct,         mma_rows, direct_columns,
      direct_warps * warp_threads, 0,        reinterpret_cast<const void*>(direct_kernel)};
  return {&kernel, 1};
}

}  // namespace dlops::cuda::tensor
