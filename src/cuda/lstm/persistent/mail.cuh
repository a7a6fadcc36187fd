#pragma once

// How the stewards of one party, one in each block of a team, pass values from round to round. A
// letter holds a value and a mark of its round in one word of global memory, so that it needs no
// flag and no fence: the reader looks until the mark is right.
//
// No letter is overwritten unread. A steward posts in a round only when it has received all of the
// last one, and it hears from every other through at most one more. So when it has received round
// r + 2, all have posted in round r + 1, and have read round r. Three slots are enough, and a
// slot's last round differs from its next in parity, which is all that a mark has to tell.

#include "cuda/device.cuh"
#include "cuda/lstm/persistent/plan.hpp"

namespace dlops::cuda::lstm::persistent {

using Letter = std::uint64_t;

inline constexpr int slots = 3;
/// A line has a letter for each unit of a band, and a lane reads two neighbours at once.
inline constexpr int line_letters = band_units;

/// A mark's two bits say that the letter is not of an even round, and not of an odd one.
inline constexpr Letter letter_of_no_round = Letter{3} << 32;
inline constexpr Letter zero_of_every_round = 0;

class Mailbox {
 public:
  __device__ Mailbox(Letter* letters, int slot_letters)
      : letters_(letters), slot_letters_(slot_letters) {}

  /// Comes before each round's first post.
  __device__ void start_round() {
    slot_ = slot_ == (slots - 1) * slot_letters_ ? 0 : slot_ + slot_letters_;
    mark_ ^= 3;
  }

  __device__ __forceinline__ void post(int place, float value) const {
    asm volatile("st" DLOPS_RELAXED ".global.b64 [%0], %1;" ::"l"(letters_ + (slot_ + place)),
                 "l"(letter_of(value)));
  }

  /// To an even place, and the next.
  __device__ __forceinline__ void post(int place, Floats<2> values) const {
    asm volatile("st" DLOPS_RELAXED
                 ".global.v2.b64 [%0], {%1, %2};" ::"l"(letters_ + (slot_ + place)),
                 "l"(letter_of(values.at[0])), "l"(letter_of(values.at[1])));
  }

  /// The whole warp waits for `count` lines, or as many as fit. The rest read as zeros.
  template <int Lines>
  __device__ __forceinline__ void receive(int first_line, int count,
                                          Floats<2> (&values)[Lines]) const {
    const Letter* const own =
        letters_ + (slot_ + (first_line * line_letters) + (2 * (thread_index() % steward_lanes)));
    Letter pairs[Lines][2] = {};
    Letter marks = 0;
    do {
#pragma unroll
      for (int i = 0; i < Lines; ++i) {
        if (i >= count) continue;
        asm volatile("ld" DLOPS_RELAXED ".global.v2.b64 {%0, %1}, [%2];"
                     : "=l"(pairs[i][0]), "=l"(pairs[i][1])
                     : "l"(own + (i * line_letters)));
      }
      marks = 0;
#pragma unroll
      for (const auto& pair : pairs) marks |= pair[0] | pair[1];
    } while (__any_sync(whole_warp, static_cast<int>(static_cast<unsigned>(marks >> 32) & ~mark_)));
#pragma unroll
    for (int i = 0; i < Lines; ++i) values[i] = {value_of(pairs[i][0]), value_of(pairs[i][1])};
  }

 private:
  [[nodiscard]] __device__ Letter letter_of(float value) const {
    return (Letter{mark_} << 32) | __float_as_uint(value);
  }
  static __device__ float value_of(Letter letter) {
    return __uint_as_float(static_cast<unsigned>(letter));
  }

  Letter* letters_;
  int slot_letters_;
  int slot_ = 0;  ///< as an offset
  unsigned mark_ = 1;
};

}  // namespace dlops::cuda::lstm::persistent
