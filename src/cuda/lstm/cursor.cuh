#pragma once

#include "numerics/lstm.hpp"

namespace dlops::cuda::lstm {

/// A lane's place in a sequence. It moves by addition, since a step's every instruction counts.
template <class T>
struct Cursor {
  /// Each turn moves it by `steps`, and each row by `samples`.
  __device__ Cursor(const numerics::Sequence<T>& rows, std::int64_t step, std::int64_t sample,
                    int unit, int steps, int samples = 0)
      : at(rows.at(step, sample) + unit),
        turn_stride(steps * rows.step_stride),
        row_stride(samples * rows.sample_stride) {}

  __device__ void next_turn() { at += turn_stride; }
  __device__ void next_row() { at += row_stride; }

  T* at;
  std::int64_t turn_stride, row_stride;
};

}  // namespace dlops::cuda::lstm
