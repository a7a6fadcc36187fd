#pragma once

// The kernel that both passes share. In every step a steward receives its party's letters, makes
// terms of them, has those multiplied, and posts what follows. The multipliers serve the stewards
// in turn, so one party's letters travel while the others' products are computed. Blocks wait for
// each other, so they are launched all at once.

#include "cuda/lstm/each_element.cuh"
#include "cuda/lstm/persistent/steward.cuh"

namespace dlops::cuda::lstm::persistent {

inline constexpr int block_threads = multipliers + (stewards * steward_lanes);

struct Launch {
  WeightCut cut;
  Parties parties;
  const Floats<4>* weights;
  Letter* letters;  ///< by direction, team, steward, slot and sample
  int slot_letters;
  int first_direction;
};

/// The compiler would otherwise work the value out again after every barrier.
template <class T>
__device__ __forceinline__ T pinned(T value) {
  return __shfl_sync(whole_warp, value, own_lane());
}

template <class Pass>
__device__ __forceinline__ void serve_stewards(const Launch& launch, int direction,
                                               std::int64_t steps, float* shared) {
  const WeightCut& cut = launch.cut;
  const Parties& parties = launch.parties;
  const Weights weights(launch.weights, (direction * cut.blocks()) + blockIdx.x);
  const int chain = thread_index() * thread_columns / cut.columns;
  const Desk<typename Pass::Notes> first_desk(shared, 0, cut.chains, parties.size_of(0));
  const SharedAddress terms = pinned(address_of(first_desk.terms + (chain * chain_pitch)));
  const SharedAddress sums =
      pinned(address_of(first_desk.sums + (thread_index() * thread_columns)));
  const int pitch = pinned(cut.chains * chain_pitch);
  const int desk_bytes =
      pinned(parties.size_of(0) * first_desk.sample_floats(cut.chains) * float_bytes);
  int parity = 0;
  for (int first = static_cast<int>(blockIdx.y); first < parties.count;
       first += parties.in_a_wave()) {
    // A byte for each steward that has a party: its size, and 1.
    unsigned sizes = 0;
    for (int steward = 0; steward < stewards; ++steward) {
      const int party = first + (steward * parties.teams);
      const unsigned size = chain < cut.chains ? parties.size_of(party) : 0;
      if (party < parties.count) sizes |= (size + 1) << (8 * steward);
    }
    for (std::int64_t left = steps; left > 0; --left, parity ^= 1) {
      int steward = 0;
#pragma unroll 1
      for (unsigned rest = sizes; rest != 0; rest >>= 8, ++steward) {
        Handover::of_terms(shared, steward).await(parity);
        weights.multiply(floats_at(terms + (steward * desk_bytes)), pitch,
                         floats_at(sums + (steward * desk_bytes)),
                         static_cast<int>(rest & 255) - 1);
        Handover::of_sums(shared, steward).signal();
      }
    }
  }
}

/// The grid is a team's blocks by teams by directions.
template <class Pass>
__global__ void __launch_bounds__(block_threads, 1)
    walk_kernel(const __grid_constant__ typename Pass::Problem problem,
                const __grid_constant__ Launch launch) {
  extern __shared__ __align__(16) float shared[];
  const Parties& parties = launch.parties;
  const int direction = launch.first_direction + static_cast<int>(blockIdx.z);
  Handover::set_up(shared);
  if (thread_index() < multipliers) {
    serve_stewards<Pass>(launch, direction, problem.batch.steps, shared);
    return;
  }
  const int steward = (thread_index() - multipliers) / steward_lanes;
  const int seat = (steward * parties.teams) + static_cast<int>(blockIdx.y);
  const int box = (direction * parties.in_a_wave()) + seat;
  Pass pass(problem, direction, launch.cut,
            {shared, steward, launch.cut.chains, parties.size_of(0)},
            {launch.letters + (box * slots * launch.slot_letters), launch.slot_letters});
  for (int party = seat; party < parties.count; party += parties.in_a_wave())
    pass.walk(Party(parties, party, problem.batch));
}

/// A sample's letters from `posted` on are never posted.
struct ClearLetter {
  Letter* letters;
  int sample_letters, posted;

  __device__ void operator()(std::int64_t sample, std::int64_t place) const {
    letters[(sample * sample_letters) + place] =
        place < posted ? letter_of_no_round : zero_of_every_round;
  }
};

/// False while sizing, and if the stream has fewer multiprocessors than its GPU and they are too
/// few. Nothing but scratch has been written then.
template <class Pass>
bool try_walk(const typename Pass::Problem& problem, const WeightCut& cut, int posted_letters,
              core::Workspace workspace) {
  const CudaStream& stream = stream_of(workspace);
  constexpr int fixed_bytes = Handover::all_floats * float_bytes;
  const int row_bytes =
      stewards * Desk<typename Pass::Notes>::sample_floats(cut.chains) * float_bytes;
  const Parties parties(
      static_cast<int>(cut.blocks()), static_cast<int>(problem.batch.samples),
      problem.direction_count, stream.gpu.multiprocessors,
      std::min(int{most_party_samples}, (stream.gpu.max_shared_bytes - fixed_bytes) / row_bytes));
  const auto sample_letters = static_cast<int>(numerics::round_up(posted_letters, line_letters));
  const int rows = problem.direction_count * parties.in_a_wave() * slots * parties.size_of(0);
  Launch launch{cut,
                parties,
                pack_weights(problem, 0, cut, workspace),
                workspace.take<Letter>(std::int64_t{rows} * sample_letters),
                parties.size_of(0) * sample_letters,
                0};
  if (workspace.sizing()) return false;

  for_each_element(stream, rows, sample_letters,
                   ClearLetter{launch.letters, sample_letters, posted_letters});
  const dim3 grid(cut.blocks(), parties.teams, parties.directions);
  void* arguments[] = {const_cast<typename Pass::Problem*>(&problem), &launch};
  for (; launch.first_direction < problem.direction_count;
       launch.first_direction += parties.directions) {
    if (!stream.launch_at_once(reinterpret_cast<const void*>(walk_kernel<Pass>), grid,
                               block_threads, fixed_bytes + (parties.size_of(0) * row_bytes),
                               arguments))
      return false;
  }
  return true;
}

}  // namespace dlops::cuda::lstm::persistent
