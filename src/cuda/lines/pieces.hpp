#pragma once

#include <bit>

#include "cuda/runtime/gpu.hpp"
#include "numerics/lines.hpp"

namespace dlops::cuda {

/// Whether an op of several passes gains more from sharing each line among blocks than the further
/// launches cost.
inline bool are_better_cut(const numerics::LineShape& lines, const Gpu& gpu) {
  return lines.length > 1 << 16 && 2 * lines.count < gpu.multiprocessors;
}

/// The power of two at which lines are cut. Pieces cost more launches and passes, so a line is cut
/// only if the GPU would be half idle, and then finely enough that no multiprocessor waits long for
/// the last.
inline std::int64_t piece_span(const numerics::LineShape& lines, const Gpu& gpu) {
  constexpr int least_piece = 8192;
  auto span = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(lines.length));
  if (span <= 2 * least_piece || 2 * lines.count >= gpu.multiprocessors) return span;
  while (span > least_piece &&
         lines.count * numerics::ceil_div(lines.length, span) < 16 * gpu.multiprocessors) {
    span /= 2;
  }
  return span;
}

}  // namespace dlops::cuda
