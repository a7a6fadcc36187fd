#pragma once

#include <cuda_runtime.h>
#include <cstdint>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
// Before Volta a thread may copy an argument whose address it takes.
#undef __grid_constant__
#define __grid_constant__
/// Qualifies a load or store that the whole GPU sees without a fence.
#define DLOPS_RELAXED ".volatile"
#else
#define DLOPS_RELAXED ".relaxed.gpu"
#endif

namespace dlops::cuda {

inline constexpr int warp_threads = 32;
inline constexpr unsigned whole_warp = 0xffffffff;

/// Every kernel that may start early calls this before it touches global memory. From Hopper on, it
/// is set up while its predecessor still runs, and waits for that here.
__device__ __forceinline__ void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The same, once these addresses are known. The compiler would otherwise wait first, and work them
/// out afterwards.
template <class... Pointees>
__device__ __forceinline__ void await_inputs(const Pointees*... first_accesses) {
  const std::uintptr_t bits = (reinterpret_cast<std::uintptr_t>(first_accesses) | ...);
  if (bits != ~std::uintptr_t{0}) await_inputs();  // always, as they are aligned
}

/// Lets the next kernel's blocks take their places, to wait there in `await_inputs`.
__device__ __forceinline__ void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

__device__ __forceinline__ int thread_index() { return static_cast<int>(threadIdx.x); }

__device__ __forceinline__ std::int64_t grid_thread_index() {
  return (std::int64_t{blockIdx.x} * blockDim.x) + threadIdx.x;
}

__device__ __forceinline__ std::int64_t grid_threads() {
  return std::int64_t{gridDim.x} * blockDim.x;
}

/// A bit for each lane that has the same value. The whole warp calls it.
__device__ __forceinline__ unsigned lanes_with(std::int64_t value) {
#if __CUDA_ARCH__ >= 700
  return __match_any_sync(whole_warp, value);
#else
  unsigned lanes = 0;
  for (int lane = 0; lane < warp_threads; ++lane)
    lanes |= (__shfl_sync(whole_warp, value, lane) == value ? 1U : 0U) << lane;
  return lanes;
#endif
}

/// Divides `value`: in 32 bits where it can, which takes a fraction of the time.
__device__ __forceinline__ std::int64_t take_remainder(std::int64_t& value, std::int64_t divisor) {
  const std::int64_t whole = value;
  value = (whole | divisor) >> 32 == 0
              ? static_cast<unsigned>(whole) / static_cast<unsigned>(divisor)
              : whole / divisor;
  return whole - (value * divisor);
}

/// `Width` floats that move in one instruction.
template <int Width>
struct alignas(4 * Width) Floats {
  float at[Width];
};

template <int Width>
__device__ __forceinline__ Floats<Width> load(const float* from) {
  return *reinterpret_cast<const Floats<Width>*>(from);
}

template <int Width>
__device__ __forceinline__ void store(float* to, const Floats<Width>& values) {
  *reinterpret_cast<Floats<Width>*>(to) = values;
}

template <class... Pointers>
__host__ __device__ bool aligned_for_quads(Pointers... pointers) {
  return (reinterpret_cast<std::uintptr_t>(pointers) | ...) % sizeof(Floats<4>) == 0;
}

/// True in the one block that gets here last, which then sees what all the others wrote before.
/// The whole block calls it. `counter` is 0 before and after.
__device__ __forceinline__ bool is_last_block(unsigned* counter) {
  __syncthreads();
  if (gridDim.x == 1) return true;
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(counter, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  return __syncthreads_or(last ? 1 : 0) != 0;
}

}  // namespace dlops::cuda
