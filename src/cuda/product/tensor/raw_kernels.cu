// The tensor-core product for small or skinny results, on operands at any alignment. A block has
// one tile, whose chain its first warp runs.

#include "cuda/product/finish_element.cuh"
#include "cuda/product/tensor/raw_operand.cuh"

namespace dlops::cuda::tensor {

namespace {

// Cards before Ampere compile none of the device code.
[[maybe_unused]] constexpr int stage_terms = RawStaging::depth;
[[maybe_unused]] constexpr int stage_steps = stage_terms / mma_terms;

/// For short chains, where the time to the first load is most of it. All threads copy a stage, and
/// the first warp gathers it.
template <bool IsF16, class Tile>
__device__ __forceinline__ void add_in_turns(float (&sums)[4], const Tile& tile, std::byte* stage,
                                             int first, int end) {
  const auto threads = static_cast<int>(blockDim.x);
#pragma unroll 1
  for (int term = first; term < end; term += stage_terms) {
    const int terms = min(end - term, stage_terms);
#pragma unroll 1
    for (int index = thread_index(); index < max(tile.a.pieces(terms), tile.b.pieces(terms));
         index += threads) {
      const Piece of_a = tile.a.piece(index, term, terms);
      const Piece of_b = tile.b.piece(index, term, terms);
      await_inputs(reinterpret_cast<const uint4*>(of_a.source),
                   reinterpret_cast<const uint4*>(of_b.source));
      of_a.start(address_of(stage) + (16 * index));
      of_b.start(address_of(stage) + tile.b_offset + (16 * index));
    }
    close_copy_group();
    await_copy_groups<0>();
#pragma unroll 2
    for (int done = 0; thread_index() < warp_threads && done < terms; done += mma_terms) {
      const Factors factors = tile.gather(stage, done);
      add_product<IsF16>(sums, factors.a, factors.b);
    }
    __syncthreads();
  }
}

/// For long chains. A stage lasts as long as the busiest warp's instructions do, so the work is
/// split three ways, with one barrier a stage. *Copiers* have one piece of each operand, several
/// stages ahead. *Gatherers* have one step each, a stage ahead.
template <bool IsF16, class Tile>
class Relay {
 public:
  __device__ __forceinline__ Relay(const Tile& tile, std::byte* memory, int stage_bytes, int first,
                                   int end)
      : tile_(tile),
        gathered_(reinterpret_cast<Gathered*>(memory)),
        stages_(memory + RawStaging::gathered_bytes),
        stage_bytes_(stage_bytes),
        first_(first),
        terms_(end - first),
        count_((terms_ + stage_terms - 1) / stage_terms) {
    static_assert(2 * sizeof(Gathered) == RawStaging::gathered_bytes);
  }

  __device__ __forceinline__ void add(float (&sums)[4]) const {
    const int warp = thread_index() / warp_threads;
    if (warp == 0) {
      multiply(sums);
    } else if (warp <= stage_steps) {
      gather(warp - 1);
    } else {
      copy(thread_index() - RawStaging::first_copier);
    }
    __syncthreads();
  }

 private:
  struct Gathered {
    uint4 a[stage_steps][warp_threads];
    uint2 b[stage_steps][warp_threads];
  };

  /// The roles reach it from different loops, `count_ + 1` times each.
  static __device__ __forceinline__ void meet() { asm volatile("barrier.sync 1;" ::: "memory"); }

  static __device__ __forceinline__ int after(int place) {
    return place == RawStaging::stages - 1 ? 0 : place + 1;
  }

  __device__ __forceinline__ void copy(int index) const {
    // Whole stages have the same pieces, a fixed distance apart.
    Piece of_a = tile_.a.piece(index, first_, stage_terms);
    Piece of_b = tile_.b.piece(index, first_, stage_terms);
    const std::int64_t a_step = of_a.bytes > 0 ? stage_terms * tile_.a.term_bytes() : 0;
    const std::int64_t b_step = of_b.bytes > 0 ? stage_terms * tile_.b.term_bytes() : 0;
    const int whole = terms_ / stage_terms;
    const Piece last_of_a =
        tile_.a.piece(index, first_ + (whole * stage_terms), terms_ % stage_terms);
    const Piece last_of_b =
        tile_.b.piece(index, first_ + (whole * stage_terms), terms_ % stage_terms);
    const SharedAddress own = address_of(stages_) + (16 * index);
    await_inputs();
    constexpr int ahead = RawStaging::stages - 1;
#pragma unroll 1
    for (int stage = 0, place = 0; stage <= count_ + ahead; ++stage, place = after(place)) {
      if (stage >= ahead) {
        await_own_copy_groups<ahead - 1>();
        meet();
      }
      if (stage == whole) {
        of_a = last_of_a;
        of_b = last_of_b;
      }
      if (stage < count_) {
        of_a.start(own + (place * stage_bytes_));
        of_b.start(own + (place * stage_bytes_) + tile_.b_offset);
      }
      close_copy_group();
      of_a.source += a_step;
      of_b.source += b_step;
    }
  }

  __device__ __forceinline__ void gather(int step) const {
    const int lane = thread_index() % warp_threads;
#pragma unroll 1
    for (int stage = 0, place = 0; stage <= count_; ++stage, place = after(place)) {
      meet();
      if ((stage * stage_terms) + (step * mma_terms) >= terms_) continue;
      const Factors factors = tile_.gather(stages_ + (place * stage_bytes_), step * mma_terms);
      gathered_[stage & 1].a[step][lane] = factors.a;
      gathered_[stage & 1].b[step][lane] = factors.b;
    }
  }

  __device__ __forceinline__ void multiply(float (&sums)[4]) const {
    const int lane = thread_index();
    meet();
#pragma unroll 1
    for (int stage = 0; stage < count_; ++stage) {
      meet();
      const Gathered& own = gathered_[stage & 1];
      const int left = terms_ - (stage * stage_terms);
      if (left >= stage_terms) {
        Factors all[stage_steps];
#pragma unroll
        for (int step = 0; step < stage_steps; ++step)
          all[step] = {own.a[step][lane], own.b[step][lane]};
        __syncwarp();  // keeps the loads ahead of the chain
#pragma unroll
        for (const Factors& factors : all) add_product<IsF16>(sums, factors.a, factors.b);
      } else {
#pragma unroll 1
        for (int step = 0; step * mma_terms < left; ++step)
          add_product<IsF16>(sums, own.a[step][lane], own.b[step][lane]);
      }
    }
  }

  const Tile& tile_;
  Gathered* gathered_;
  std::byte* stages_;
  int stage_bytes_, first_, terms_, count_;
};

template <bool Relays, bool ATermsAdjacent, bool BTermsAdjacent>
__global__ void __launch_bounds__(Relays ? RawStaging::relay_threads : RawStaging::copiers,
                                  Relays ? 1 : 2)
    raw_kernel([[maybe_unused]] const __grid_constant__ RawLaunch launch) {
#if __CUDA_ARCH__ >= 800
  extern __shared__ __align__(16) std::byte raw_stages[];
  admit_next_kernel();
  using Tile = RawTile<ATermsAdjacent, BTermsAdjacent>;
  const Tile tile(launch);
  const auto& unit = tile.unit;
  auto c = launch.out.c.item(unit.item.outer, unit.item.inner);
  c.data = c.data + (unit.group * launch.group_stride);
  Floats<2> totals[2] = {};
#pragma unroll 1
  for (int step = unit.first_step; step < unit.end_step; step += group_steps) {
    const int first = step * step_terms;
    const int end = min(min(step + group_steps, unit.end_step) * step_terms, launch.k);
    float sums[4] = {};
    with_constant(launch.is_f16, [&](auto is_f16) {
      if constexpr (Relays) {
        Relay<is_f16.value, Tile>(tile, raw_stages, launch.stage_bytes, first, end).add(sums);
      } else {
        add_in_turns<is_f16.value>(sums, tile, raw_stages, first, end);
      }
    });
#pragma unroll
    for (int i = 0; i < 4; ++i) totals[i / 2].at[i % 2] += sums[i];
  }

  // The results are shared out, so that no thread has to take four through the epilogue in turn.
  auto* const results = reinterpret_cast<float*>(raw_stages);
  if (thread_index() < warp_threads) {
    store(results + (2 * thread_index()), totals[0]);
    store(results + (2 * (thread_index() + warp_threads)), totals[1]);
  }
  __syncthreads();
  await_inputs();
#pragma unroll 1
  for (int i = thread_index(); i < mma_rows * mma_columns; i += static_cast<int>(blockDim.x)) {
    const int row = unit.top + (i / mma_columns);
    const int column = unit.left + (i % mma_columns);
    if (row < launch.m && column < launch.n)
      finish_element(launch.out, c.at(row, column), row, column, results[i]);
  }
#endif
}

template <bool Relays>
const void* raw_kernel_of(bool a_terms_adjacent, bool b_terms_adjacent) {
  if (a_terms_adjacent) {
    return reinterpret_cast<const void*>(b_terms_adjacent ? raw_kernel<Relays, true, true>
                                                          : raw_kernel<Relays, true, false>);
  }
  return reinterpret_cast<const void*>(b_terms_adjacent ? raw_kernel<Relays, false, true>
                                                        : raw_kernel<Relays, false, false>);
}

}  // namespace

const void* raw_kernel_for(Instruction instruction, bool a_terms_adjacent, bool b_terms_adjacent) {
  return (instruction == Instruction::relayed
              ? raw_kernel_of<true>
              : raw_kernel_of<false>)(a_terms_adjacent, b_terms_adjacent);
}

}  // namespace dlops::cuda::tensor
