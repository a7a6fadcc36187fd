// Folds packed rows of f32 in registers, and spreads a value over each. Compiled once for each
// target.

#if defined(DLOPS_CPU_ROWS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef DLOPS_CPU_ROWS_INL
#undef DLOPS_CPU_ROWS_INL
#else
#define DLOPS_CPU_ROWS_INL
#endif

#include "cpu/lines/tiling.hpp"
#include "cpu/vector-inl.hpp"
#include "numerics/loss.hpp"
#include "numerics/tree.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {

enum class Fold : std::uint8_t { sum, largest };

/// Joins neighbours, with those of `front` in the lower half.
template <Fold How>
HWY_INLINE Vector join_pairs(Vector front, Vector back) {
#if HWY_TARGET == HWY_SCALAR
  const Vector even = front;
  const Vector odd = back;
#else
  const Vector even = hn::ConcatEven(tag, back, front);
  const Vector odd = hn::ConcatOdd(tag, back, front);
#endif
  return How == Fold::sum ? hn::Add(even, odd) : hn::Max(even, odd);
}

/// The trees of each `Vectors` neighbouring terms, of which those from `count` on are +0.
template <int Vectors, bool IsWhole, Fold How = Fold::sum>
HWY_INLINE Vector subtrees_of(const float* terms, int count) {
  if (!IsWhole && count <= 0) return hn::Zero(tag);
  if constexpr (Vectors == 1) {
    return IsWhole ? hn::LoadU(tag, terms) : load_first(terms, count);
  } else {
    constexpr int half = Vectors / 2 * lanes;
    return join_pairs<How>(subtrees_of<Vectors / 2, IsWhole, How>(terms, count),
                           subtrees_of<Vectors / 2, IsWhole, How>(terms + half, count - half));
  }
}

/// A vector whose lanes have the same tree as these terms, which are at most `run_floats`.
HWY_INLINE Vector subtrees_of_run(const float* terms, int count) {
  if (count <= lanes) return subtrees_of<1, false>(terms, count);
  constexpr int fan_in = 8;
  constexpr int group = fan_in * lanes;
  alignas(64) float sums[run_floats / fan_in];
  for (; count > group; count = (count + fan_in - 1) / fan_in, terms = sums) {
    for (int first = 0; first < count; first += group) {
      if (terms != sums) prefetch_beyond(terms + first, group);
      hn::Store(count - first >= group ? subtrees_of<fan_in, true>(terms + first, group)
                                       : subtrees_of<fan_in, false>(terms + first, count - first),
                tag, sums + (first / fan_in));
    }
  }
  if (count <= 2 * lanes) return subtrees_of<2, false>(terms, count);
  if (count <= 4 * lanes) return subtrees_of<4, false>(terms, count);
  return subtrees_of<fan_in, false>(terms, count);
}

/// Of at most `run_floats` terms.
HWY_NOINLINE inline float run_tree(const float* terms, int count) {
  Vector total = subtrees_of_run(terms, count);
  for (int left = lanes; left > 1; left /= 2) total = join_pairs<Fold::sum>(total, total);
  return hn::GetLane(total) + 0.0F;
}

/// The tree of packed terms of any dtype.
HWY_NOINLINE inline float row_tree(Source terms, std::int64_t length) {
  numerics::TreeAccumulator<float> tree;
  alignas(64) float buffer[run_floats];
  if (terms.dtype != DType::bf16) {
    in_runs(0, length, [&](std::int64_t first, int count) {
      tree.push(run_tree(floats_of(terms + first, 1, count, buffer).data, count));
    });
    return tree.total();
  }
  // Two bf16 neighbours share a word, so the first level needs no shuffle, and halves the stores.
  for (std::int64_t first = 0; first < length; first += 2 * run_floats) {
    const auto count = static_cast<int>(std::min<std::int64_t>(2 * run_floats, length - first));
    put_all({buffer}, 0, count / 2, [pairs = (terms + first).as<std::byte>()](std::int64_t i) {
      std::uint32_t pair = 0;
      __builtin_memcpy(&pair, pairs + (i * sizeof pair), sizeof pair);
      return std::bit_cast<float>(pair << 16) + std::bit_cast<float>(pair & 0xffff0000);
    });
    if (count % 2 != 0) buffer[count / 2] = terms[first + count - 1];
    tree.push(run_tree(buffer, (count + 1) / 2));
  }
  return tree.total();
}

/// It passes over a NaN in `logits`.
HWY_INLINE Vector larger_logits(Vector so_far, Vector logits) {
  return hn::IfThenElse(hn::Gt(logits, so_far), logits, so_far);
}

/// A vector whose largest lane is the largest logit.
HWY_INLINE Vector largest_lanes(const float* logits, std::int64_t count) {
  const Vector lowest = hn::Set(tag, -numerics::infinity);
  if (count < lanes) {
    const Vector front = load_first(logits, static_cast<int>(count));
    return larger_logits(lowest, hn::IfThenElse(hn::FirstN(tag, count), front, lowest));
  }
  Vector largest = larger_logits(lowest, hn::LoadU(tag, logits + count - lanes));
  for (; count > 4 * lanes; count -= 4 * lanes, logits += 4 * lanes) {
    Vector of_four = lowest;  // so that only one step in five waits for the round before
    for (int part = 0; part < 4; ++part)
      of_four = larger_logits(of_four, hn::LoadU(tag, logits + (part * lanes)));
    largest = hn::Max(largest, of_four);
  }
  for (; count > lanes; count -= lanes, logits += lanes)
    largest = larger_logits(largest, hn::LoadU(tag, logits));
  return largest;
}

template <Fold How>
HWY_NOINLINE void fold_pairs(const float* values, int rows, float* totals) {
  put_all({totals}, 0, rows, [=](std::int64_t row) {
    using numerics::larger_logit;
    const float first = values[2 * row];
    const float second = values[(2 * row) + 1];
    if constexpr (How == Fold::sum) return (first + second) + 0.0F;
    return larger_logit(larger_logit(-numerics::infinity, first), second) + 0.0F;
  });
}

/// Gives each row's tree, or the m of its softmax. It writes whole vectors to `totals`.
template <Fold How>
HWY_NOINLINE void fold_rows(const float* values, int rows, std::int64_t length, float* totals) {
  if (How == Fold::sum && length > run_floats / 2) {
    for (int row = 0; row < rows; ++row) totals[row] = row_tree(values + (row * length), length);
    return;
  }
  if (length == 2) return fold_pairs<How>(values, rows, totals);
  // Each row becomes one vector, and as many rows as there are lanes share the last steps.
  constexpr int square = lanes * lanes;
  for (int top = 0; top < rows; top += lanes) {
    const int count = std::min(rows - top, lanes) * lanes;
    alignas(64) float parts[square];
    for (int first = 0; first < count; first += lanes, values += length) {
      hn::Store(How == Fold::sum ? subtrees_of_run(values, static_cast<int>(length))
                                 : largest_lanes(values, length),
                tag, parts + first);
    }
    const Vector folded = count == square ? subtrees_of<lanes, true, How>(parts, count)
                                          : subtrees_of<lanes, false, How>(parts, count);
    hn::StoreU(hn::Add(folded, hn::Zero(tag)), tag, totals + top);
  }
}

/// A float for each element of a run, and room for the rest of a vector.
using PerElement = float[run_floats + line_floats];

/// Gives each element of rows that fit a run its row's value, or as much of one row as fits.
HWY_NOINLINE inline void spread_rows(const float* of_rows, int rows, std::int64_t length,
                                     PerElement& to) {
  if (length == 2) {
#pragma omp simd
    for (int row = 0; row < rows; ++row) to[2 * row] = to[(2 * row) + 1] = of_rows[row];
    return;
  }
  const auto width = static_cast<int>(std::min<std::int64_t>(length, run_floats));
  float* at = to;
  for (int row = 0; row < rows; ++row, at += width) {
    const Vector value = hn::Set(tag, of_rows[row]);
    hn::StoreU(value, tag, at);
    for (int done = lanes; done < width; done += lanes) hn::StoreU(value, tag, at + done);
  }
}

}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
