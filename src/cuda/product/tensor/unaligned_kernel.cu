// The tensor-core product for small or skinny results, which takes operands where they lie at any
// alignment. A block has one tile of one instruction's size. Its first warp runs the chain, and the
// others fetch for it. They copy the aligned pieces that cover each line, so a line keeps its
// offset from 16 bytes in shared memory, and the first warp gathers its factors one by one.

#include "cuda/async_copy.cuh"
#include "cuda/mma.cuh"
#include "cuda/product/finish_element.cuh"
#include "cuda/product/tensor/unit.cuh"

namespace dlops::cuda::tensor {

namespace {

using Staging = UnalignedStaging;

/// `Size` rows of an operand, from `first` on.
template <int Size, bool TermsAdjacent>
class RawOperand {
 public:
  __device__ __forceinline__ RawOperand(const numerics::Matrix<const std::uint16_t>& matrix,
                                        Item item, int first, int size)
      : start_(reinterpret_cast<std::uintptr_t>(matrix.item(item.outer, item.inner).at(first, 0))),
        line_bytes_(2 * (TermsAdjacent ? matrix.row_stride : matrix.column_stride)),
        rows_(min(Size, size - first)) {
    // Eight terms or rows on, the offset from 16 bytes is the same again.
    const int row = thread_index() % warp_threads / 4;
    const int term = 2 * (thread_index() % 4);
    for (int i = 0; i < 2; ++i) {
      const int line = TermsAdjacent ? row : term + i;
      own_[i] = (line * pitch) + static_cast<int>((start_ + (line * line_bytes_)) % 16) +
                (2 * (TermsAdjacent ? term + i : row));
    }
  }

  /// Terms from `end` on arrive as zeros, to the end of their instruction. Rows past the matrix are
  /// left as they are, since they reach only results that are dropped.
  __device__ __forceinline__ void start_stage(SharedAddress to, int term, int end, int loader,
                                              int loaders) const {
    constexpr int line_pieces = pitch / 16;
    const int terms = min(end - term, Staging::depth);
    const int padded = (terms + mma_terms - 1) & -mma_terms;
    const int lines = TermsAdjacent ? rows_ : padded;
    const int pieces = ((TermsAdjacent ? padded : rows_) + 14) / 8;
    const std::uintptr_t first = start_ + (term * (TermsAdjacent ? std::int64_t{2} : line_bytes_));
#pragma unroll 2
    for (int index = loader; index < lines * line_pieces; index += loaders) {
      const int line = static_cast<int>(static_cast<unsigned>(index) / line_pieces);
      const int piece = index - (line * line_pieces);
      const std::uintptr_t from = first + (line * line_bytes_);
      const int length = TermsAdjacent ? terms : (line < terms ? rows_ : -8);
      const int bytes = max(min(static_cast<int>(from % 16) + (2 * length) - (16 * piece), 16), 0);
      const std::uintptr_t source = (bytes > 0 ? from + (16 * piece) : start_) / 16 * 16;
      if (piece < pieces)
        start_partial_copy(to + (16 * index), reinterpret_cast<const void*>(source), bytes);
    }
  }

  /// The lane's two factors in the eight rows and terms from these on.
  __device__ __forceinline__ unsigned pair(const std::byte* stage, int row, int term) const {
    stage += TermsAdjacent ? (row * pitch) + (2 * term) : (term * pitch) + (2 * row);
    const auto factor = [&](int offset) {
      return unsigned{*reinterpret_cast<const std::uint16_t*>(stage + offset)};
    };
    return factor(own_[0]) | (factor(TermsAdjacent ? own_[0] + 2 : own_[1]) << 16);
  }

 private:
  static constexpr int pitch = Staging::pitch(TermsAdjacent);

  std::uintptr_t start_;
  std::int64_t line_bytes_;
  int rows_;
  int own_[2];
};

/// One group's chain.
template <bool IsF16, class A, class B>
__device__ __forceinline__ void add_group(float (&sums)[4], const A& a, const B& b,
                                          const UnalignedLaunch& launch, std::byte* stages,
                                          int first, int end) {
  // A lone warp fetches for itself.
  const int skipped = blockDim.x == warp_threads ? 0 : warp_threads;
  const auto start = [&](int stage, int term) {
    if (term < end && thread_index() >= skipped) {
      const SharedAddress to = address_of(stages) + (stage * launch.stage_bytes);
      const int loaders = static_cast<int>(blockDim.x) - skipped;
      a.start_stage(to, term, end, thread_index() - skipped, loaders);
      b.start_stage(to + launch.b_offset, term, end, thread_index() - skipped, loaders);
    }
    close_copy_group();
  };
  const auto add_step = [&](const std::byte* stage, int term) {
    const std::byte* const of_b = stage + launch.b_offset;
    add_product<IsF16>(sums,
                       {a.pair(stage, 0, term), a.pair(stage, 8, term), a.pair(stage, 0, term + 8),
                        a.pair(stage, 8, term + 8)},
                       {b.pair(of_b, 0, term), b.pair(of_b, 0, term + 8)});
  };
#pragma unroll 1
  for (int stage = 0; stage < Staging::stages - 1; ++stage)
    start(stage, first + (stage * Staging::depth));
  int vacant = Staging::stages - 1;
#pragma unroll 1
  for (int term = first; term < end; term += Staging::depth) {
    await_copy_groups<Staging::stages - 2>();
    start(vacant, term + ((Staging::stages - 1) * Staging::depth));
    vacant = vacant == Staging::stages - 1 ? 0 : vacant + 1;
    if (thread_index() >= warp_threads) continue;
    const std::byte* const stage = stages + (vacant * launch.stage_bytes);
    if (end - term >= Staging::depth) {
#pragma unroll
      for (int done = 0; done < Staging::depth; done += mma_terms) add_step(stage, done);
    } else {
#pragma unroll 1
      for (int done = 0; done < end - term; done += mma_terms) add_step(stage, done);
    }
  }
}

template <bool IsF16, bool ATermsAdjacent, bool BTermsAdjacent>
__global__ void __launch_bounds__(Staging::most_threads)
    unaligned_kernel([[maybe_unused]] const __grid_constant__ UnalignedLaunch launch) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ __align__(16) std::byte raw_stages[];
  const Unit<mma_rows, mma_columns> unit(launch, blockIdx.x);
  const RawOperand<mma_rows, ATermsAdjacent> a(launch.a, unit.item, unit.top, launch.m);
  const RawOperand<mma_columns, BTermsAdjacent> b(launch.b, unit.item, unit.left, launch.n);
  await_inputs();
  admit_next_kernel();
  float total[4] = {};
  for (int step = unit.first_step; step < unit.end_step; step += group_steps) {
    if (step > unit.first_step) __syncthreads();
    float sums[4] = {};
    add_group<IsF16>(sums, a, b, launch, raw_stages, step * step_terms,
                     min(min(step + group_steps, unit.end_step) * step_terms, launch.k));
#pragma unroll
    for (int i = 0; i < 4; ++i) total[i] += sums[i];
  }
  if (thread_index() >= warp_threads) return;

  const auto c = launch.out.c.item(unit.item.outer, unit.item.inner);
#pragma unroll 1
  for (int i = 0; i < 4; ++i) {
    const int row = unit.top + (thread_index() / 4) + (i / 2 * 8);
    const int column = unit.left + (2 * (thread_index() % 4)) + (i % 2);
    const float sum = i < 2 ? (i == 0 ? total[0] : total[1]) : (i == 2 ? total[2] : total[3]);
    if (row < launch.m && column < launch.n) {
      finish_element(launch.out, c.at(row, column) + (unit.group * launch.group_stride), row,
                     column, sum);
    }
  }
#endif
}

template <bool IsF16>
const void* unaligned_kernel_in(bool a_terms_adjacent, bool b_terms_adjacent) {
  constexpr decltype(&unaligned_kernel<IsF16, false, false>) kernels[2][2] = {
      {unaligned_kernel<IsF16, false, false>, unaligned_kernel<IsF16, false, true>},
      {unaligned_kernel<IsF16, true, false>, unaligned_kernel<IsF16, true, true>}};
  return reinterpret_cast<const void*>(kernels[a_terms_adjacent ? 1 : 0][b_terms_adjacent ? 1 : 0]);
}

}  // namespace

const void* unaligned_kernel_for(const UnalignedLaunch& launch) {
  return (launch.is_f16
              ? unaligned_kernel_in<true>
              : unaligned_kernel_in<false>)(launch.a_terms_adjacent, launch.b_terms_adjacent);
}

}  // namespace dlops::cuda::tensor
