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

/// Halves `span`, down to `least`, until there are so many pieces that no multiprocessor waits long
/// for the last.
inline std::int64_t balanced_span(const numerics::LineShape& lines, std::int64_t span,
                                  std::int64_t least, const Gpu& gpu) {
  while (span > least &&
         lines.count * numerics::ceil_div(lines.length, span) < 16 * gpu.multiprocessors) {
    span /= 2;
  }
  return span;
}

/// The power of two at which a fold cuts its lines. Pieces cost more launches and passes, so a line
/// is cut only if the GPU would be half idle.
inline std::int64_t piece_span(const numerics::LineShape& lines, const Gpu& gpu) {
  constexpr int least_piece = 8192;
  const auto span = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(lines.length));
  if (span <= 2 * least_piece || 2 * lines.count >= gpu.multiprocessors) return span;
  return balanced_span(lines, span, least_piece, gpu);
}

}  // namespace dlops::cuda
