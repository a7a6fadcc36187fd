#pragma once

// How the embedding kernels reach ids and rows.

#include <type_traits>

#include "cuda/any_float.cuh"
#include "numerics/embedding.hpp"

namespace dlops::cuda {

using numerics::AnyFloat;
using numerics::FloatAddress;

template <class T>
std::uint64_t element_number(const T* address) {
  return reinterpret_cast<std::uintptr_t>(address) / sizeof(T);
}

template <class T>
std::uint64_t element_number(FloatAddress<T> address) {
  return reinterpret_cast<std::uintptr_t>(address.raw) >> (address.is_f32() ? 2 : 1);
}

// An access of 2 or 4 elements is aligned if the lowest one or two of these bits are 0.
template <class T>
std::uint64_t alignment_bits(const numerics::Rows<T>& rows) {
  if (rows.data == nullptr) return 0;
  return element_number(rows.data) | static_cast<std::uint64_t>(rows.row_stride) |
         (rows.column_stride == 1 ? 0 : 1);
}

template <class T>
std::uint64_t alignment_bits(const numerics::BatchRows<T>& rows) {
  std::int64_t strides = rows.map.outer_stride;
  for (int axis = 0; axis < rows.map.inner_axes; ++axis) strides |= rows.map.strides[axis];
  return alignment_bits(numerics::Rows<T>{rows.data, strides, rows.column_stride});
}

/// How many neighbouring columns a thread can move at once in all of these: 4, 2 or 1.
template <class... Arrays>
int vector_width(int width, const Arrays&... arrays) {
  const std::uint64_t bits = (alignment_bits(arrays) | ... | static_cast<std::uint64_t>(width));
  return bits % 4 == 0 ? 4 : (bits % 2 == 0 ? 2 : 1);
}

/// Calls `choose` with that number as a constant.
template <class Choose>
auto for_vector_width(int vector, const Choose& choose) {
  if (vector == 4) return choose(std::integral_constant<int, 4>{});
  if (vector == 2) return choose(std::integral_constant<int, 2>{});
  return choose(std::integral_constant<int, 1>{});
}

/// Where the last bag ends, or 0 if that is out of range.
__device__ __forceinline__ int end_of(const numerics::Bags& bags) {
  const std::int64_t end = bags.begin(bags.count);
  return end >= 0 && end <= bags.ids ? static_cast<int>(end) : 0;
}

/// Has all the loads in flight together, which a branch around each would prevent.
template <int Count>
__device__ __forceinline__ void load_ids(const numerics::Integers& ids,
                                         const int (&positions)[Count],
                                         std::int64_t (&values)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = positions[i] * ids.map.outer_stride;
  if (ids.map.inner_axes != 0) {
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = ids.map.offset(positions[i]);
  }
  if (ids.wide) {
#pragma unroll
    for (int i = 0; i < Count; ++i)
      values[i] = static_cast<const std::int64_t*>(ids.data)[values[i]];
  } else {
#pragma unroll
    for (int i = 0; i < Count; ++i)
      values[i] = static_cast<const std::int32_t*>(ids.data)[values[i]];
  }
}

/// The same for rows of any dtype. Those that are not `wanted(i)` are zeros.
template <int Width, int Count, class Wanted>
__device__ __forceinline__ void load_rows(FloatAddress<const AnyFloat> base,
                                          const std::int64_t (&offsets)[Count],
                                          const Wanted& wanted, Floats<Width> (&values)[Count]) {
  numerics::with_float_type(base.dtype, [&](auto zero) {
    using Row = Packet<decltype(zero), Width>;
    Row rows[Count] = {};
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (wanted(i))
        rows[i] = *reinterpret_cast<const Row*>(base.as<decltype(zero)>() + offsets[i]);
    }
#pragma unroll
    for (int i = 0; i < Count * Width; ++i)
      values[i / Width].at[i % Width] = rows[i / Width][i % Width];
  });
}

/// Reads what another block wrote during this kernel.
template <int Width>
__device__ __forceinline__ Floats<Width> load_fresh(const float* from) {
  return __builtin_bit_cast(Floats<Width>,
                            __ldcg(reinterpret_cast<const NativeFloats<Width>*>(from)));
}

/// Lets the cache drop the line first, so that a long output does not displace what is read again.
template <class Stored, int Width>
__device__ __forceinline__ void store_streaming(Stored* to, const Floats<Width>& values) {
  using Bits = PacketBits<Stored, Width>;
  __stcs(reinterpret_cast<Bits*>(to), __builtin_bit_cast(Bits, packet_of<Stored>(values)));
}

__device__ __forceinline__ void prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

}  // namespace dlops::cuda
