#pragma once

// How a team passes 16-bit terms from round to round, through a ring of slots in global memory. A
// word is blank until it is posted, so the reader needs no flag: it looks until no word is.
//
// A block posts in a round only when it has received all of the last one. By then every block has
// read the round before that, whose words their writers therefore blank. Such a slot is next used
// two fences later. The writer's first orders the blanking before a post, and the reader's second
// orders the receipt of that post before it looks into the slot.

#include "cuda/lstm/fragments.cuh"
#include "cuda/lstm/tensor/plan.hpp"

namespace dlops::cuda::lstm::tensor {

/// Two NaNs that no conversion gives.
inline constexpr unsigned blank = ~0U;
inline constexpr int rounds_per_fence = 8;
inline constexpr int ring_slots = (2 * rounds_per_fence) + 1;
/// A slot has a line for each chain of each sample.
inline constexpr int line_words = chain_terms / 2;

class Ring {
 public:
  /// Slots lie `slot_words` apart.
  __device__ Ring(unsigned* words, int slot_words, int samples)
      : words_(words), samples_(samples), slot_words_(slot_words) {}

  /// The word with an even term and the next, in an order that lets a lane read 16 bytes at once.
  [[nodiscard]] __device__ int place_of(int term, int sample) const {
    const int pair = term / 2 % line_words;
    return (((term / chain_terms * samples_) + sample) * line_words) + (pair / 16 * 16) +
           (pair / 2 % 4 * 4) + (pair / 8 % 2 * 2) + (pair % 2);
  }

  __device__ __forceinline__ void post(int place, unsigned word) const {
    put(slot_after(1) + place, word);
    put(slot_after(ring_slots - 1) + place, blank);
  }

  /// To an even place, and the next.
  __device__ __forceinline__ void post(int place, uint2 words) const {
    put(slot_after(1) + place, words);
    put(slot_after(ring_slots - 1) + place, uint2{blank, blank});
  }

  /// The whole block calls it after a round's posts.
  __device__ __forceinline__ void end_round() {
    slot_ = slot_ == ring_slots - 1 ? 0 : slot_ + 1;
    if (++rounds_ % rounds_per_fence == 0) asm volatile("fence.acq_rel.gpu;" ::: "memory");
    __syncthreads();
  }

  /// The whole warp waits for the last round's terms. Samples past the wave's read as zeros.
  template <int Parties, int Chains>
  __device__ __forceinline__ void receive(int first_sample, int first_chain,
                                          ChainTerms (&terms)[Parties][Chains]) const {
    const int lane = thread_index() % warp_threads;
    const int sample = first_sample + (lane / 4);
    const unsigned* const own =
        slot_after(0) + ((((first_chain * samples_) + sample) * line_words) + (4 * (lane % 4)));
    unsigned largest = 0;
    do {
#pragma unroll
      for (int party = 0; party < Parties; ++party) {
#pragma unroll
        for (int i = 0; i < Chains * chain_products; i += 2) {
          uint2* const two = &terms[party][i / chain_products].at[i % chain_products];
          two[0] = two[1] = {};
          if (sample + (party * party_samples) >= samples_) continue;
          const int line = (i / chain_products * samples_) + (party * party_samples);
          asm volatile("ld.relaxed.gpu.global.v4.b32 {%0, %1, %2, %3}, [%4];"
                       : "=r"(two[0].x), "=r"(two[0].y), "=r"(two[1].x), "=r"(two[1].y)
                       : "l"(own + (line * line_words) + (i % chain_products * 8)));
        }
      }
      largest = 0;
#pragma unroll
      for (int i = 0; i < Parties * Chains; ++i) {
#pragma unroll
        for (const uint2 pair : terms[i / Chains][i % Chains].at)
          largest = max(largest, max(pair.x, pair.y));
      }
    } while (__any_sync(whole_warp, largest == blank ? 1 : 0) != 0);
  }

 private:
  [[nodiscard]] __device__ __forceinline__ unsigned* slot_after(int rounds) const {
    const int slot = slot_ + rounds;
    return words_ + ((slot < ring_slots ? slot : slot - ring_slots) * slot_words_);
  }
  static __device__ __forceinline__ void put(unsigned* to, unsigned word) {
    asm volatile("st.relaxed.gpu.global.b32 [%0], %1;" ::"l"(to), "r"(word));
  }
  static __device__ __forceinline__ void put(unsigned* to, uint2 words) {
    asm volatile("st.relaxed.gpu.global.v2.b32 [%0], {%1, %2};" ::"l"(to), "r"(words.x),
                 "r"(words.y));
  }

  unsigned* words_;
  int samples_, slot_words_;
  int slot_ = 0;  ///< of the last round
  unsigned rounds_ = 0;
};

}  // namespace dlops::cuda::lstm::tensor
