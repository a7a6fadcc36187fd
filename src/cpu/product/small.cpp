#include <algorithm>

#include "cpu/product/pack-inl.hpp"
#include "cpu/product/small.hpp"

HWY_BEFORE_NAMESPACE();
namespace dlops::cpu::HWY_NAMESPACE {
namespace {

// A tile holds one chain of each of its sums in registers. The matrices fit the cache, so they are
// read where they lie if they can be, and little is spent on each of a batch.

using numerics::chain_terms;
using numerics::Matrix;

/// One chain's terms of an item.
struct SmallChain {
  Matrix<const float> a;
  const float* b;  ///< [term][b_pitch]
  std::int64_t b_pitch;
  float* sums;
  std::int64_t pitch;
  int terms;
  bool is_first;
};

/// Takes rows [top, bottom), which are whole tiles or part of one, and columns [left, right), which
/// are at most one vector or else leave more than one to the last tile.
template <int Rows, int Vectors>
HWY_NOINLINE void multiply_small_tiles(const SmallChain& chain, int top, int bottom, int left,
                                       int right) {
  const auto each = [](const auto& action) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) action(row, v);
    }
  };
  // Rows and vectors that would pass the edge take the last ones again.
  std::int64_t a_offsets[Rows];
  std::int64_t offsets[Rows];
  each([&](int row, int) {
    const bool is_within = row > 0 && top + row < bottom;
    a_offsets[row] = row == 0 ? 0 : a_offsets[row - 1] + (is_within ? chain.a.row_stride : 0);
    offsets[row] = row == 0 ? 0 : offsets[row - 1] + (is_within ? chain.pitch : 0);
  });
  const int count = Vectors == 1 ? right - left : lanes;
  const std::int64_t a_step = chain.a.column_stride;
  const std::int64_t b_step = chain.b_pitch;
  for (; top < bottom; top += Rows) {
    for (int first = left; first < (Vectors == 1 ? left + 1 : right); first += Vectors * lanes) {
      std::int64_t starts[Vectors];
      Vector sums[Rows][Vectors];
      each([&](int row, int v) {
        starts[v] = v == 0 ? 0 : std::min(v * lanes, right - first - lanes);
        sums[row][v] = hn::Zero(tag);
      });
      const float* a = chain.a.at(top, 0);
      const float* b = chain.b + first;
      for (int term = chain.terms; term > 0; --term, a += a_step, b += b_step) {
        each([&](int row, int v) {
          const Vector column = load_first(b + starts[v], HWY_MEM_OPS_MIGHT_FAULT ? lanes : count);
          sums[row][v] = fused(hn::Set(tag, a[a_offsets[row]]), column, sums[row][v]);
        });
      }
      // As some sums are held twice, all are read before any is written.
      float* const to = chain.sums + (top * chain.pitch) + first;
      if (chain.is_first) {
        each([&](int row, int v) { sums[row][v] = hn::Add(hn::Zero(tag), sums[row][v]); });
      } else {
        each([&](int row, int v) {
          sums[row][v] = hn::Add(load_first(to + offsets[row] + starts[v], count), sums[row][v]);
        });
      }
      each(
          [&](int row, int v) { store_first(sums[row][v], to + offsets[row] + starts[v], count); });
    }
  }
}

/// In tiles of `Rows`, half as many, or one.
template <int Rows, int Vectors>
HWY_INLINE void multiply_small_strip(const SmallChain& chain, int rows, int left, int right) {
  const int top = rows / Rows * Rows;
  if (top > 0) multiply_small_tiles<Rows, Vectors>(chain, 0, top, left, right);
  if (rows - top > Rows / 2) {
    multiply_small_tiles<Rows, Vectors>(chain, top, rows, left, right);
  } else if (rows - top > 1) {
    multiply_small_tiles<Rows / 2, Vectors>(chain, top, rows, left, right);
  } else if (rows > top) {
    multiply_small_tiles<1, Vectors>(chain, top, rows, left, right);
  }
}

HWY_INLINE void multiply_item(SmallChain chain, int rows, int columns, int terms) {
  const int rest = columns % tile_columns;
  const int wide = rest > lanes ? columns : columns - rest;
  for (int done = 0;;) {
    chain.terms = std::min(chain_terms, terms - done);
    chain.is_first = done == 0;
    if (wide > 0) multiply_small_strip<4, tile_vectors>(chain, rows, 0, wide);
    if (wide < columns) multiply_small_strip<8, 1>(chain, rows, wide, columns);
    done += chain_terms;
    if (done >= terms) return;
    chain.a = chain.a.from(0, chain_terms);
    chain.b += chain_terms * chain.b_pitch;
  }
}

/// A matrix where it lies if it is f32, and otherwise widened into `buffer` in the same order.
HWY_INLINE Matrix<const float> widened(Operand from, int rows, int columns, float* buffer) {
  if (from.data.is_f32()) return from.as();
  const bool turns = columns == 1 || (rows > 1 && from.row_stride == 1);
  if (turns) {
    from = from.transposed();
    std::swap(rows, columns);
  }
  const int together = from.row_stride == columns * from.column_stride ? rows : 1;
  for (int row = 0; row < rows; row += together)
    convert(from.at(row, 0), from.column_stride, buffer + (row * columns), 1, together * columns);
  const Matrix<const float> result{buffer, columns, 1};
  return turns ? result.transposed() : result;
}

/// Writes b as [term][pitch].
HWY_NOINLINE void pack_small_b(Matrix<const float> b, int columns, int terms, float* to,
                               std::int64_t pitch) {
  pack_columns(b, columns, terms, pitch, [=](std::int64_t column) { return to + column; });
}

HWY_NOINLINE void multiply_in_tiles(const numerics::MixedProduct& given, std::int64_t begin,
                                    std::int64_t end, float* buffer) {
  const numerics::MixedProduct product = given;  // a copy, which the stores cannot alias
  const auto m = static_cast<int>(product.m);
  const auto n = static_cast<int>(product.n);
  const auto k = static_cast<int>(product.k);
  const SmallBuffer places(m, n, k);
  numerics::MixedEpilogue out = product.out;
  const bool in_c = sums_in_c(out, n);
  const bool finishes = !in_c || !is_plain(out);
  const bool has_only_c = out.bias.data == nullptr && out.preactivation.data == nullptr;
  const int rows_at_once = has_only_c && is_one_run(out.c, n) ? m : 1;

  std::int64_t outer = begin / product.inner_batch;
  std::int64_t inner = begin % product.inner_batch;
  for (; begin < end; ++begin) {
    out.c = product.out.c.item(outer, inner);
    const Matrix<const float> b = widened(product.b.item(outer, inner), n, k, buffer + places.b);
    SmallChain item{widened(product.a.item(outer, inner), m, k, buffer + places.a),
                    b.data,
                    b.column_stride,
                    in_c ? out.c.data.as() : buffer + places.sums,
                    in_c ? out.c.row_stride : n,
                    0,
                    true};
    // Without masks, part of a vector is slow to load.
    if ((n > 1 && b.row_stride != 1) || (HWY_MEM_OPS_MIGHT_FAULT && n % lanes != 0)) {
      item.b = buffer;
      item.b_pitch = numerics::round_up(n, lanes);
      pack_small_b(b, n, k, buffer, item.b_pitch);
    }
    multiply_item(item, m, n, k);
    if (n == 1) out.c.column_stride = out.c.row_stride;
    if (finishes)
      finish_rows(out, 0, 0, {item.sums, item.pitch}, m / rows_at_once, rows_at_once * n);
    if (++inner < product.inner_batch) continue;
    inner = 0;
    ++outer;
  }
}

constexpr int abreast_items = 8;

/// Items of so few sums that the chains of one would wait for each other, or cost less than a tile.
bool goes_abreast(const numerics::MixedProduct& product) {
  const std::int64_t sums = product.m * product.n;
  const bool is_tiny = std::max(product.m, product.n) <= 4 && sums * (product.k + 2) <= 64;
  return (sums <= 3 || is_tiny) && product.inner_batch >= abreast_items &&
         product.a.data.is_f32() && product.b.data.is_f32() && sums_in_c(product.out, product.n) &&
         is_plain(product.out);
}

/// Takes the same sum of `abreast_items` items at a time, so that their chains overlap.
HWY_NOINLINE void multiply_abreast(const numerics::Product& product, std::int64_t outer,
                                   std::int64_t inner) {
  const Matrix<const float> a = product.a.item(outer, inner);
  const Matrix<const float> b = product.b.item(outer, inner);
  const Matrix<float> c = product.out.c.item(outer, inner);
  const std::int64_t a_item = product.a.inner_batch_stride;
  const std::int64_t b_item = product.b.inner_batch_stride;
  const std::int64_t c_item = product.out.c.inner_batch_stride;
  for (std::int64_t row = 0; row < product.m; ++row) {
    for (std::int64_t column = 0; column < product.n; ++column) {
      for (std::int64_t start = 0; start < product.k; start += chain_terms) {
        float chains[abreast_items] = {};
        for (std::int64_t term = start; term < std::min(product.k, start + chain_terms); ++term) {
#pragma GCC unroll 8
          for (int i = 0; i < abreast_items; ++i) {
            chains[i] = numerics::fma(a.at(row, term)[i * a_item], b.at(column, term)[i * b_item],
                                      chains[i]);
          }
        }
#pragma GCC unroll 8
        for (int i = 0; i < abreast_items; ++i) {
          float& sum = c.at(row, column)[i * c_item];
          sum = (start == 0 ? 0.0F : sum) + chains[i];
        }
      }
    }
  }
}

void small_products(const numerics::MixedProduct& product, std::int64_t begin, std::int64_t end,
                    float* buffer) {
  if (!goes_abreast(product)) return multiply_in_tiles(product, begin, end, buffer);
  const numerics::Product in_f32 = product;
  for (std::int64_t outer = begin / product.inner_batch; begin < end; ++outer) {
    const std::int64_t first = outer * product.inner_batch;
    const std::int64_t last = std::min(end, first + product.inner_batch);
    for (; begin + abreast_items <= last; begin += abreast_items)
      multiply_abreast(in_f32, outer, begin - first);
    if (begin < last) multiply_in_tiles(product, begin, last, buffer);
    begin = last;
  }
}

}  // namespace
}  // namespace dlops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dlops::cpu {

HWY_EXPORT(small_products);

void multiply_small(const numerics::MixedProduct& product, std::int64_t begin, std::int64_t end,
                    float* buffer) {
  DLOPS_DISPATCH(small_products)(product, begin, end, buffer);
}

}  // namespace dlops::cpu
#endif
