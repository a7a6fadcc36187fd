#pragma once

#include "cuda/embedding/access.cuh"
#include "cuda/runtime/stream.hpp"

namespace dlops::cuda {

/// Finds an op's first bad offset or, failing that, its first bad id, and records it unless an
/// error is pending. A few blocks of a kernel do this beside its other work, which only has to be
/// harmless for a bad id.
struct IdCheck {
  static constexpr int block_ids = 1024;

  IdCheck() = default;
  /// `work` is how many items the blocks go through.
  IdCheck(std::int64_t work, const core::IndexNames& op_names, CudaStream& stream)
      : names(&op_names),
        error(stream.error_record()),
        counters(stream.counters()),
        blocks(static_cast<int>(stream.resident_blocks(numerics::ceil_div(work, block_ids), 1))) {}

  /// The whole of each of the `blocks` calls it. `bags` may be null. One thread of them all calls
  /// `conclude(offsets_are_good)`.
  template <class Conclude>
  __device__ __forceinline__ void run(int block, const numerics::Lookup& lookup, int ids,
                                      const numerics::Bags* bags, const Conclude& conclude) const {
    const int first = (block * static_cast<int>(blockDim.x)) + thread_index();
    const int stride = blocks * static_cast<int>(blockDim.x);
    unsigned fault = no_fault;
    for (int index = first; bags != nullptr && index < bags->offset_count; index += stride) {
      if (bags->is_bad_offset(index)) fault = min(fault, static_cast<unsigned>(index));
    }
    constexpr int batch = 4;
    for (int start = first; start < ids; start += batch * stride) {
      int positions[batch];
      std::int64_t values[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) positions[i] = min(start + (i * stride), ids - 1);
      load_ids(lookup.ids, positions, values);
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (!lookup.in_range(values[i])) fault = min(fault, first_id + positions[i]);
      }
    }
    unsigned* const complement = counters + 1;
    if (fault != no_fault) atomicMax(complement, ~fault);
    const bool has_fault = __syncthreads_or(fault != no_fault) != 0;
    if (threadIdx.x != 0) return;

    // One count tells the last block both that it is last and whether any found a fault.
    unsigned arrivals = has_fault ? 1 + faulty_block : 1;
    if (has_fault) __threadfence();
    if (blocks > 1) {
      arrivals += atomicAdd(counters, arrivals);
      if (arrivals % faulty_block != static_cast<unsigned>(blocks)) return;
      *counters = 0;
    }
    if (arrivals >= faulty_block) {
      __threadfence();
      fault = ~atomicExch(complement, 0);
    }
    conclude(fault >= first_id);
    if (fault == no_fault) return;
    raise(error, {.bad_index = bags != nullptr && fault < first_id
                                   ? bags->bad_offset(names, fault)
                                   : lookup.bad_id(names, fault - first_id)});
  }

  __device__ __forceinline__ void run(int block, const numerics::Lookup& lookup) const {
    run(block, lookup, static_cast<int>(lookup.count), nullptr, [](bool) {});
  }

  __device__ __forceinline__ void run(int block, const numerics::Lookup& lookup,
                                      const numerics::Bags& bags) const {
    run(block, lookup, end_of(bags), &bags, [](bool) {});
  }

  const core::IndexNames* names = nullptr;
  ErrorRecord error{};
  unsigned* counters = nullptr;
  int blocks = 0;

 private:
  // Offsets and ids are numbered in one sequence, so that one minimum finds what to report.
  static constexpr auto first_id = static_cast<unsigned>(max_ids);
  static constexpr unsigned no_fault = ~0U;
  static constexpr unsigned faulty_block = 1 << 16;
};

}  // namespace dlops::cuda
