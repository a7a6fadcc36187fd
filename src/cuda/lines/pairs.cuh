#pragma once

// Lines of one element or two. A thread takes a batch of lines, and so as many bytes as in any
// other.

#include "cuda/batch.cuh"

namespace dlops::cuda {

inline constexpr int pair_threads = 128;

/// Fewer lines are done sooner by more threads.
inline bool are_pairs(const numerics::LineShape& shape) {
  return (shape.length == 1 || shape.length == 2) && shape.count >= 1 << 15;
}

template <class Problem>
void launch_pairs(void (*kernel)(Problem), const Problem& problem,
                  const core::Workspace& workspace) {
  if (workspace.sizing()) return;
  const std::int64_t blocks = numerics::ceil_div(problem.shape.count, pair_threads * batch_size);
  stream_of(workspace).launch(kernel, blocks, pair_threads, problem);
}

struct Pairs {
  BatchValues first, second;

  __device__ __forceinline__ Pairs(const numerics::InputLines& lines,
                                   const numerics::LineShape& shape, float absent)
      : first(fetch(lines.data, lines.starts, ThreadBatch::in_grid(shape.count))),
        second(shape.length == 1 ? BatchValues::all(absent)
                                 : fetch(lines.data + lines.steps.offset(1), lines.starts,
                                         ThreadBatch::in_grid(shape.count))) {}

  [[nodiscard]] __device__ __forceinline__ float sum(int i) const {
    return (first.at[i] + second.at[i]) + 0.0F;
  }

  __device__ __forceinline__ void put_in(const numerics::OutputLines& lines,
                                         const numerics::LineShape& shape) {
#pragma unroll 1
    for (int step = 0; step < shape.length; ++step, first = second) {
      put(lines.data + lines.steps.offset(step), lines.starts, lines.accumulate,
          ThreadBatch::in_grid(shape.count), [&](int i) { return first.at[i]; });
    }
  }
};

}  // namespace dlops::cuda
