#pragma once

// A warp's product of 16 rows by 8 columns by 16 terms on the tensor cores, from Ampere on. The
// kernels that use it refuse older GPUs, for which it compiles to nothing.

#include <type_traits>

#include "cuda/device.cuh"

namespace dlops::cuda {

inline constexpr int mma_rows = 16;
inline constexpr int mma_columns = 8;
inline constexpr int mma_terms = 16;

/// A lane has row `lane / 4` and the one eight rows down, of `a` and of the sums, and column
/// `lane / 4` of `b`. Its four sums are in the columns `2 * (lane % 4)` and the next.
template <bool IsF16>
__device__ __forceinline__ void add_product([[maybe_unused]] float* sums, [[maybe_unused]] uint4 a,
                                            [[maybe_unused]] uint2 b) {
#if __CUDA_ARCH__ >= 800
#define DLOPS_MMA(type)                                                      \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
  if constexpr (IsF16) {
    DLOPS_MMA("f16");
  } else {
    DLOPS_MMA("bf16");
  }
#endif
}

/// Four matrices of 8 by 8 from shared memory. Each lane gives the address of one line.
template <bool Transposes>
__device__ __forceinline__ uint4 load_matrices([[maybe_unused]] unsigned line) {
  uint4 parts{};
#if __CUDA_ARCH__ >= 800
#define DLOPS_LDMATRIX(how)                                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(parts.x), "=r"(parts.y), "=r"(parts.z), "=r"(parts.w)              \
               : "r"(line))
  if constexpr (Transposes) {
    DLOPS_LDMATRIX(".trans");
  } else {
    DLOPS_LDMATRIX("");
  }
#endif
  return parts;
}

/// Two neighbouring factors in one register. A NaN becomes 0x7fff.
template <bool IsF16>
__device__ __forceinline__ unsigned narrow_pair([[maybe_unused]] float first,
                                                [[maybe_unused]] float second) {
  unsigned bits = 0;
#if __CUDA_ARCH__ >= 800
  if constexpr (IsF16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
  }
#endif
  return bits;
}

__device__ __forceinline__ unsigned narrow_pair(bool is_f16, float first, float second) {
  return is_f16 ? narrow_pair<true>(first, second) : narrow_pair<false>(first, second);
}

/// Calls `action` with the value as a constant.
template <class Action>
__device__ __forceinline__ void with_constant(bool value, const Action& action) {
  if (value) {
    action(std::true_type{});
  } else {
    action(std::false_type{});
  }
}

}  // namespace dlops::cuda
