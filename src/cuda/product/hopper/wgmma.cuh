#pragma once

// A warpgroup's product of 64 rows by `Columns` columns by 16 terms, from shared memory.

#include "cuda/product/hopper/copy_engine.cuh"

namespace dlops::cuda::tensor {

/// How an operand lies in a stage: as swizzled rows of 64 terms, or as squares that each have a
/// row for every term.
template <bool TermsAdjacent>
struct StagedOperand {
  static constexpr int step_bytes = TermsAdjacent ? 2 * 16 : 16 * box_row_bytes;

  /// wgmma's descriptor, whose fields count 16 bytes.
  static __device__ __forceinline__ std::uint64_t describe(unsigned address) {
    constexpr std::uint64_t swizzled = std::uint64_t{1} << 62;
    constexpr std::uint64_t eight_rows = std::uint64_t{8 * box_row_bytes / 16} << 32;
    constexpr unsigned next_square = (TermsAdjacent ? 1 : square_bytes / 16) << 16;
    return swizzled | eight_rows | (next_square | (address / 16));
  }
};

// An asm statement takes its registers only one by one.
#define DLOPS_NAMES_32                                                   \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15" \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define DLOPS_NAMES_64                                                               \
  DLOPS_NAMES_32                                                                     \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define DLOPS_NAMES_96                                                               \
  DLOPS_NAMES_64                                                                     \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define DLOPS_NAMES_128                                                                          \
  DLOPS_NAMES_96                                                                                 \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, " \
  "%127"
#define DLOPS_SUMS_4(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define DLOPS_SUMS_16(i) \
  DLOPS_SUMS_4(i), DLOPS_SUMS_4((i) + 4), DLOPS_SUMS_4((i) + 8), DLOPS_SUMS_4((i) + 12)
#define DLOPS_SUMS_32(i) DLOPS_SUMS_16(i), DLOPS_SUMS_16((i) + 16)
#define DLOPS_SUMS_64(i) DLOPS_SUMS_32(i), DLOPS_SUMS_32((i) + 32)
#define DLOPS_SUMS_96(i) DLOPS_SUMS_64(i), DLOPS_SUMS_32((i) + 64)
#define DLOPS_SUMS_128(i) DLOPS_SUMS_64(i), DLOPS_SUMS_64((i) + 64)
#define DLOPS_WGMMA_OF(type, columns, count, operands)                                     \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type       \
               " {" DLOPS_NAMES_##count "}, " operands ";"                                 \
               : DLOPS_SUMS_##count(0)                                                     \
               : "l"(a), "l"(b), "n"(ATermsAdjacent ? 0 : 1), "n"(BTermsAdjacent ? 0 : 1), \
                 "n"(Adds ? 1 : 0))
#define DLOPS_WGMMA(...)                 \
  if constexpr (IsF16) {                 \
    DLOPS_WGMMA_OF("f16", __VA_ARGS__);  \
  } else {                               \
    DLOPS_WGMMA_OF("bf16", __VA_ARGS__); \
  }

/// Starts to add the product to `sums`, or to put it there.
template <int Columns, bool IsF16, bool ATermsAdjacent, bool BTermsAdjacent, bool Adds = true>
__device__ __forceinline__ void multiply_async(Sums<Columns>& sums, std::uint64_t a,
                                               std::uint64_t b) {
  if constexpr (Columns == 64) {
    DLOPS_WGMMA(64, 32, "%32, %33, %36, 1, 1, %34, %35")
  } else if constexpr (Columns == 128) {
    DLOPS_WGMMA(128, 64, "%64, %65, %68, 1, 1, %66, %67")
  } else if constexpr (Columns == 192) {
    DLOPS_WGMMA(192, 96, "%96, %97, %100, 1, 1, %98, %99")
  } else {
    DLOPS_WGMMA(256, 128, "%128, %129, %132, 1, 1, %130, %131")
  }
}

/// The same for all the terms of a stage, whose operands lie at these addresses.
template <int Columns, bool IsF16, bool ATermsAdjacent, bool BTermsAdjacent, bool Adds = true>
__device__ __forceinline__ void multiply_stage(Sums<Columns>& sums, unsigned a, unsigned b) {
  using A = StagedOperand<ATermsAdjacent>;
  using B = StagedOperand<BTermsAdjacent>;
  multiply_async<Columns, IsF16, ATermsAdjacent, BTermsAdjacent, Adds>(sums, A::describe(a),
                                                                       B::describe(b));
#pragma unroll
  for (int i = 1; i < step_terms / 16; ++i) {
    multiply_async<Columns, IsF16, ATermsAdjacent, BTermsAdjacent>(
        sums, A::describe(a) + (i * A::step_bytes / 16), B::describe(b) + (i * B::step_bytes / 16));
  }
}

__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Until all but the last `Pending` commits have ended.
template <int Pending>
__device__ __forceinline__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving a use of the sums across a wait.
template <int Count>
__device__ __forceinline__ void pin(float (&sums)[Count]) {
#pragma unroll
  for (float& sum : sums) asm volatile("" : "+f"(sum)::"memory");
}

}  // namespace dlops::cuda::tensor
