#pragma once

#include <algorithm>

#include "core/workspace.hpp"
#include "numerics/lstm.hpp"

namespace dlops::cpu {

/// `replayed` is as for `multiply`.
void recur_forward(const numerics::ForwardRecurrence& problem, DType replayed,
                   core::Workspace workspace);
void recur_backward(const numerics::BackwardRecurrence& problem, DType replayed,
                    core::Workspace workspace);

/// Zeroes a sample's rows past its length, unless the sequence is absent.
inline void clear_padding(const numerics::Batch& batch, std::int64_t sample,
                          const numerics::Sequence<float>& rows, std::int64_t columns) {
  for (std::int64_t step = batch.length(sample); rows.data != nullptr && step < batch.steps; ++step)
    std::fill_n(rows.row(step, sample), columns, 0.0F);
}

/// Gives a row, or zeros if it is null, to a sink that may not be wanted.
inline void put_row(const float* row, numerics::GradientSink sink, std::int64_t columns) {
  for (std::int64_t i = 0; sink.data != nullptr && i < columns; ++i)
    sink.put(i, row == nullptr ? 0.0F : row[i]);
}

}  // namespace dlops::cpu
