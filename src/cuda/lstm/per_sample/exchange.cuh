#pragma once

// How a sample's threads pass on a step's terms. Rounds take turns with two buffers: whoever posts
// in round r + 2 has heard from every warp in round r + 1, so all have read round r.

#include "cuda/barrier.cuh"
#include "cuda/lstm/lstm.hpp"
#include "cuda/lstm/weight_cut.hpp"

namespace dlops::cuda::lstm::per_sample {

template <int Bands>
inline constexpr int unit_lanes = gate_count * Bands;

/// For units with `Width` terms each. With one band it stays within the block. With more, each of a
/// unit's lanes writes to one block of the cluster, whose barrier counts the bytes.
template <int Bands, int Width>
class Exchange {
 public:
  struct Memory {
    alignas(16) float terms[2][Bands * Width][chain_pitch];
    std::uint64_t barriers[2];
  };

  /// Every thread of the sample's blocks calls it, and each function below.
  __device__ __forceinline__ Exchange(Memory& memory, int blocks, int unit, int chain)
      : blocks_(blocks),
        chain_(address_of(memory.terms[0][chain])),
        place_(
            address_of(&memory.terms[0][Width * unit / chain_terms][Width * unit % chain_terms])),
        barriers_(address_of(memory.barriers)) {
    for (int i = thread_index(); i < 2 * buffer_floats; i += static_cast<int>(blockDim.x))
      (&memory.terms[0][0][0])[i] = 0;
    if constexpr (Bands == 1) {
      __syncthreads();
    } else {
      if (thread_index() < 2) barrier_of(thread_index()).set_up(1);
      asm("mapa.shared::cluster.u32 %0, %1, %2;"
          : "=r"(to_receiver_)
          : "r"(barriers_), "r"(thread_index() & (blocks - 1)));
      to_receiver_ -= barriers_;
      meet();
    }
  }

  /// All of a unit's lanes give the same terms.
  __device__ __forceinline__ void post(const Floats<Width>& terms) const {
    const SharedAddress place = place_ + buffer_offset();
    if constexpr (Bands == 1) {
      if (thread_index() % gate_count == 0) store(floats_at(place), terms);
    } else {
      const Barrier arrival = barrier_of(round_ & 1);
      if (thread_index() % unit_lanes<Bands> < blocks_)
        send(place + to_receiver_, terms, arrival.address + to_receiver_);
      if (thread_index() == 0) {
        arrival.arrive_expecting(static_cast<int>(blockDim.x) / unit_lanes<Bands> * blocks_ *
                                 Width * float_bytes);
      }
    }
  }

  /// Waits for all posts of the round, and gives this thread's chain of them.
  __device__ __forceinline__ const float* receive() {
    if constexpr (Bands == 1) {
      __syncthreads();
    } else {
      barrier_of(round_ & 1).wait_for_cluster((round_ >> 1) & 1);
    }
    const float* const terms = floats_at(chain_ + buffer_offset());
    ++round_;
    return terms;
  }

  /// No block of a cluster may end while another still writes to it.
  static __device__ __forceinline__ void meet() {
    if constexpr (Bands > 1)
      asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
  }

 private:
  static constexpr int buffer_floats = Bands * Width * chain_pitch;

  [[nodiscard]] __device__ unsigned buffer_offset() const {
    return (round_ & 1) * buffer_floats * float_bytes;
  }
  [[nodiscard]] __device__ Barrier barrier_of(unsigned parity) const {
    return {barriers_ + (parity * unsigned{sizeof(std::uint64_t)})};
  }

  static __device__ void send(SharedAddress to, Floats<1> one, SharedAddress barrier) {
    asm volatile(
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(to),
        "f"(one.at[0]), "r"(barrier)
        : "memory");
  }
  static __device__ void send(SharedAddress to, Floats<4> four, SharedAddress barrier) {
    asm volatile(
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, "
        "[%5];" ::"r"(to),
        "f"(four.at[0]), "f"(four.at[1]), "f"(four.at[2]), "f"(four.at[3]), "r"(barrier)
        : "memory");
  }

  int blocks_;
  SharedAddress chain_, place_, barriers_;  ///< of the first buffer
  unsigned to_receiver_ = 0;
  unsigned round_ = 0;
};

}  // namespace dlops::cuda::lstm::per_sample
