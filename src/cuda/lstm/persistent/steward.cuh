#pragma once

// What a steward has in both passes: its shared memory, its party, and a way to the multipliers.

#include "cuda/lstm/cursor.cuh"
#include "cuda/lstm/held_weights.cuh"
#include "cuda/lstm/persistent/handover.cuh"
#include "cuda/lstm/persistent/mail.cuh"

namespace dlops::cuda::lstm::persistent {

using Weights = HeldWeights<multipliers>;

__device__ __forceinline__ int own_lane() { return thread_index() % steward_lanes; }

/// One steward's shared memory. Each array goes by sample.
template <class Notes>
struct Desk {
  static DLOPS_SHARED int sample_floats(int chains) {
    return (chains * chain_pitch) + Weights::sample_sums +
           static_cast<int>(sizeof(Notes) / sizeof(float));
  }

  __device__ Desk(float* shared, int steward, int chains, int samples)
      : terms(shared + Handover::all_floats + (steward * samples * sample_floats(chains))),
        sums(terms + (samples * chains * chain_pitch)),
        notes(reinterpret_cast<Notes*>(sums + (samples * Weights::sample_sums))),
        terms_ready(Handover::of_terms(shared, steward)),
        sums_ready(Handover::of_sums(shared, steward)) {}

  __device__ __forceinline__ void await_sums() {
    sums_ready.await(parity);
    parity ^= 1;
  }

  float* terms;
  float* sums;
  Notes* notes;  ///< the pass's own
  Handover terms_ready, sums_ready;
  int parity = 0;
};

struct Party {
  __device__ Party(const Parties& parties, int index, const numerics::Batch& batch)
      : first(parties.first_of(index)),
        size(parties.size_of(index)),
        length(own_lane() < size ? batch.length(first + own_lane()) : 0) {}

  /// A bit for each sample that has this step. The whole warp calls it.
  [[nodiscard]] __device__ __forceinline__ unsigned having(std::int64_t step) const {
    return __ballot_sync(whole_warp, static_cast<int>(static_cast<std::uint64_t>(step) < length));
  }

  int first, size;
  std::uint64_t length;  ///< of the sample with this lane's number
};

__device__ __forceinline__ bool has_bit(unsigned bits, int index) {
  return ((bits >> index) & 1) != 0;
}

}  // namespace dlops::cuda::lstm::persistent
