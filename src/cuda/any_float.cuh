#pragma once

// f16 and bf16 by the GPU's own conversions, which round as numerics/floats.hpp does.

#include "cuda/device.cuh"
#include "numerics/floats.hpp"

namespace dlops::cuda {

__device__ __forceinline__ float widen(float value) { return value; }
__device__ __forceinline__ float widen(numerics::Bf16 value) { return value; }
__device__ __forceinline__ float widen(numerics::F16 value) {
  float wide = 0;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

template <class Stored>
__device__ __forceinline__ Stored round_to(float value) {
  Stored stored{};
  if constexpr (std::is_same_v<Stored, float>) {
    stored = value;
  } else if constexpr (std::is_same_v<Stored, numerics::F16>) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(stored.bits) : "f"(value));
  } else {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(stored.bits) : "f"(value));
#else
    stored = Stored::from(value);
#endif
  }
  return stored;
}

__device__ __forceinline__ float rounded(DType dtype, float value) {
  numerics::with_float_type(dtype,
                            [&](auto zero) { value = widen(round_to<decltype(zero)>(value)); });
  return value;
}

__device__ __forceinline__ const void* raw(const float* address) { return address; }
__device__ __forceinline__ const void* raw(
    numerics::FloatAddress<const numerics::AnyFloat> address) {
  return address.raw;
}

/// `Width` elements that move in one instruction. Those of 16 bits are paired in words, since the
/// compiler would otherwise move them one by one.
template <class Stored, int Width>
struct alignas(sizeof(Stored) * Width) Packet {
  static constexpr bool is_paired = sizeof(Stored) == 2 && Width > 1;

  __device__ __forceinline__ float operator[](int i) const {
    if constexpr (is_paired) {
      return widen(
          __builtin_bit_cast(Stored, static_cast<std::uint16_t>(parts[i / 2] >> (i % 2 * 16))));
    } else {
      return widen(parts[i]);
    }
  }

  std::conditional_t<is_paired, unsigned, Stored> parts[is_paired ? Width / 2 : Width];
};

template <class Stored, int Width>
__device__ __forceinline__ Packet<Stored, Width> packet_of(const Floats<Width>& values) {
  Packet<Stored, Width> packet{};
#pragma unroll
  for (int i = 0; i < Width; ++i) {
    const auto element = round_to<Stored>(values.at[i]);
    if constexpr (Packet<Stored, Width>::is_paired) {
      packet.parts[i / 2] |= unsigned{element.bits} << (i % 2 * 16);
    } else {
      packet.parts[i] = element;
    }
  }
  return packet;
}

template <int Width>
using NativeFloats =
    std::conditional_t<Width == 4, float4, std::conditional_t<Width == 2, float2, float>>;

/// A packet as one of CUDA's own types, whose store the compiler does not split.
template <class Stored, int Width>
using PacketBits = std::conditional_t<sizeof(Stored) * Width == 2, std::uint16_t,
                                      NativeFloats<sizeof(Stored) * Width / 4>>;

template <class Stored, int Width>
__device__ __forceinline__ void store_packet(Stored* to, const Floats<Width>& values) {
  using Bits = PacketBits<Stored, Width>;
  __stwb(reinterpret_cast<Bits*>(to), __builtin_bit_cast(Bits, packet_of<Stored>(values)));
}

template <int Width>
__device__ __forceinline__ Floats<Width> load(
    numerics::FloatAddress<const numerics::AnyFloat> from) {
  Floats<Width> values;
  numerics::with_float_type(from.dtype, [&](auto zero) {
    const auto packet = *from.as<Packet<decltype(zero), Width>>();
#pragma unroll
    for (int i = 0; i < Width; ++i) values.at[i] = packet[i];
  });
  return values;
}

template <int Width>
__device__ __forceinline__ void store(numerics::FloatAddress<numerics::AnyFloat> to,
                                      const Floats<Width>& values) {
  numerics::with_float_type(to.dtype, [&](auto zero) {
    *to.as<Packet<decltype(zero), Width>>() = packet_of<decltype(zero)>(values);
  });
}

}  // namespace dlops::cuda
