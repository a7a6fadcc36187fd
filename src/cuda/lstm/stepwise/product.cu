// A block has four neighbouring chains of 64 columns, which are a subtree of their sums, and a warp
// has one of the chains. It takes its weights while the kernel before it still runs, and then goes
// through a slice of the samples, a few at a time.

#include "cuda/async_copy.cuh"
#include "cuda/lstm/stepwise/product.cuh"

namespace dlops::cuda::lstm::stepwise {

namespace {

constexpr int block_chains = 4;
constexpr int block_columns = warp_threads * thread_columns;
constexpr int block_threads = block_chains * warp_threads;
constexpr int resident_blocks = 3;
constexpr int batch_samples = 8;

constexpr int sample_sums = block_chains * block_columns;

/// These two take the terms of the warp's chain, and the block's sums.
class ScalarMultiplier {
 public:
  __device__ __forceinline__ ScalarMultiplier(const StepProduct& product, int /*tile*/,
                                              int /*chain*/)
      : weights_(product.weights, (blockIdx.z * product.cut.blocks()) + blockIdx.x) {}

  __device__ __forceinline__ void multiply(const float* terms, float* sums, int samples) const {
    weights_.multiply(terms, chain_terms, sums + (thread_index() * thread_columns), samples);
  }

 private:
  HeldWeights<block_threads> weights_;
};

class TensorMultiplier {
 public:
  __device__ __forceinline__ TensorMultiplier(const StepProduct& product, int tile, int chain)
      : is_f16_(product.fragments.is_f16) {
#pragma unroll
    for (int i = 0; i < tiles; ++i)
      weights_[i] = product.fragments.load(static_cast<int>(blockIdx.z), (tile * tiles) + i, chain);
  }

  __device__ __forceinline__ void multiply(const float* terms, float* sums, int /*samples*/) const {
    static_assert(batch_samples == mma_columns);
    const int lane = thread_index() % warp_threads;
    sums += (thread_index() / warp_threads * block_columns) + place_of_lane(sample_sums);
    with_constant(is_f16_, [&](auto is_f16) {
      ChainTerms narrow;
#pragma unroll
      for (int i = 0; i < chain_products; ++i) {
        const Floats<4> four =
            load<4>(terms + (lane / 4 * chain_terms) + (i * mma_terms) + (4 * (lane % 4)));
        narrow.at[i] = narrow_gates(is_f16, gates_in(four));
      }
#pragma unroll
      for (int i = 0; i < tiles; ++i)
        store_tile(sums + (i * mma_rows), sample_sums,
                   chain_sums<is_f16.value>(weights_[i], narrow));
    });
  }

 private:
  static constexpr int tiles = block_columns / mma_rows;

  ChainWeights weights_[tiles];
  bool is_f16_;
};

/// The grid is the cut's blocks by slices by directions.
template <class Multiplier>
__global__ void __launch_bounds__(block_threads, resident_blocks)
    product_kernel(const __grid_constant__ StepProduct product, int samples, int slice_samples) {
  __shared__ __align__(16) float terms[2][block_chains][batch_samples][chain_terms];
  __shared__ __align__(16) float sums[2][batch_samples][sample_sums];
  const WeightCut& cut = product.cut;
  const int group = static_cast<int>(blockIdx.x) % cut.groups;
  const int tile = static_cast<int>(blockIdx.x) / cut.groups;
  const int chain = thread_index() / warp_threads;
  const Multiplier weights(product, tile, (group * block_chains) + chain);
  const int quad = 4 * (thread_index() % chain_quads);
  const int top =
      (static_cast<int>(blockIdx.z) * samples) + (static_cast<int>(blockIdx.y) * slice_samples);
  const int end = min(top + slice_samples, (static_cast<int>(blockIdx.z) + 1) * samples);
  const auto fetch = [&](int first, int buffer) {
#pragma unroll
    for (int i = 0; i < batch_samples; i += warp_threads / chain_quads) {
      const int row = i + (thread_index() % warp_threads / chain_quads);
      start_copy<4>(
          address_of(&terms[buffer][chain][row][quad]),
          product.terms_of(first + row) + (((group * block_chains) + chain) * chain_terms) + quad,
          first + row < end);
    }
    close_copy_group();
  };
  await_inputs();
  admit_next_kernel();

  fetch(top, 0);
  for (int first = top, buffer = 0; first < end; first += batch_samples, buffer ^= 1) {
    if (first + batch_samples < end) {
      fetch(first + batch_samples, buffer ^ 1);
      await_own_copy_groups<1>();
    } else {
      await_own_copy_groups<0>();
    }
    __syncwarp();
    weights.multiply(terms[buffer][chain][0], sums[buffer][0], min(end - first, batch_samples));
    __syncthreads();
    static_assert(batch_samples * block_columns == 4 * block_threads &&
                  block_columns == chain_terms);
    const int row = thread_index() / chain_quads;
    if (first + row >= end) continue;
    store(product.subtrees_of(first + row, group) + (tile * block_columns) + quad,
          tree_of<block_chains>([&](int each) {
            return load<4>(&sums[buffer][row][(each * block_columns) + quad]);
          }));
  }
}

}  // namespace

WeightCut StepProduct::cut_of(const numerics::StepWeights& weights) {
  return {weights.columns, weights.terms, block_columns, block_chains, block_threads};
}

void StepProduct::launch(const CudaStream& stream, const Slab& slab) const {
  // Each slice loads the weights again, so there are only as many as fill the GPU.
  const std::int64_t slices =
      std::max<std::int64_t>(2 * stream.gpu.multiprocessors / (cut.blocks() * slab.directions), 1);
  int slice_samples = static_cast<int>(numerics::round_up(numerics::ceil_div(slab.samples, slices),
                                                          on_tensor_cores ? batch_samples : 2));
  const dim3 grid(CudaStream::grid_of(cut.blocks()).x,
                  numerics::ceil_div(slab.samples, slice_samples), slab.directions);
  void* arguments[] = {const_cast<StepProduct*>(this), const_cast<int*>(&slab.samples),
                       &slice_samples};
  const auto kernel =
      on_tensor_cores ? product_kernel<TensorMultiplier> : product_kernel<ScalarMultiplier>;
  stream.launch(reinterpret_cast<const void*>(kernel), grid, block_threads, 0, arguments);
}

}  // namespace dlops::cuda::lstm::stepwise
