#pragma once

// The smooth activations take some 40 operations an element, which in bf16 is longer than memory
// does. So for a large tensor each block computes the results of all usual values, and looks them
// up.

#include "cuda/activation/each_kind.cuh"

namespace dlops::cuda {

inline constexpr int table_threads = 1024;
using Bf16Word = Packet<numerics::Bf16, batch_size>;

/// The sizes from 2⁻¹⁹ to under 2⁵, with the two signs side by side.
class Bf16Table {
 public:
  __device__ __forceinline__ void fill(Activation activation) {
    if (thread_index() >= entries / batch_size) return;
    Bf16Word values{};
#pragma unroll
    for (int i = 0; i < batch_size / 2; ++i)
      values.parts[i] =
          0x8000'0000 + (0x1'0001 * (smallest + (thread_index() * batch_size / 2) + i));
    *reinterpret_cast<Bf16Word*>(results_ + (thread_index() * batch_size)) =
        computed(activation, values);
  }

  __device__ __forceinline__ Bf16Word activate(Activation activation, Bf16Word values) const {
    unsigned places[batch_size];
    unsigned last = 0;
#pragma unroll
    for (int i = 0; i < batch_size; ++i) {
      const unsigned bits = (values.parts[i / 2] >> (i % 2 * 16)) & 0xffff;
      places[i] = (2 * ((bits & 0x7fff) - smallest)) + (bits >> 15);
      last = max(last, places[i]);
    }
    if (last >= entries) return computed(activation, values);
#pragma unroll
    for (int i = 0; i < batch_size; i += 2)
      values.parts[i / 2] = results_[places[i]] | (unsigned{results_[places[i + 1]]} << 16);
    return values;
  }

 private:
  static constexpr unsigned smallest = (127 - 19) << 7;
  static constexpr int entries = 2 * (24 << 7);
  static_assert(entries <= table_threads * batch_size);

  static __device__ __noinline__ Bf16Word computed(Activation activation, Bf16Word values) {
    const BatchValues results = for_activation(
        activation, [&](Activation kind, int i) { return numerics::activate(kind, values[i]); });
    return packet_of<numerics::Bf16>(__builtin_bit_cast(Floats<batch_size>, results));
  }

  alignas(Bf16Word) std::uint16_t results_[entries];
};

}  // namespace dlops::cuda
