#include "sizes/huge.hpp"

namespace dlops::test {
namespace {

using enum DType;

const Dims huge_rows{along, 256};

HUGE_TEST_CASE("Embedding reads a huge table into a huge output, and gives its gradient") {
  for (const DType dtype : {f32, bf16}) {
    INFO(to_string(dtype));
    check_by_parts(stream, past(boundary(stream), huge_rows[1]), [&](Piece& piece) {
      const TensorView ids = piece.nearby_ids({along});
      const TensorView weight = piece.result("weight", piece.normal(huge_rows, dtype));
      const TensorView y = piece.output("y", huge_rows, dtype);
      piece.run(EmbeddingRenorm{ids, weight});
      piece.run(EmbeddingForward{ids, weight, y});
      piece.run(EmbeddingBackward{ids, y, piece.output("grad_weight", huge_rows, dtype)});
    });
  }
}

HUGE_TEST_CASE("EmbeddingBackward gives a huge sparse gradient, and updates a huge table") {
  const Cut cut = past(boundary(stream), huge_rows[1]);
  check_by_parts(stream, cut, [](Piece& piece) {
    const TensorView ids = piece.counting(1);
    const SparseGradient sparse{piece.size(), piece.filled({along}, i32, -1),
                                piece.output("values", huge_rows, f32), piece.filled({}, i64, -1)};
    piece.run(
        EmbeddingBackward{.ids = ids, .grad_y = piece.normal(huge_rows, bf16), .sparse = sparse});
    CHECK(checksum(piece.stream(), sparse.rows) == checksum(piece.stream(), ids));
    CHECK(to_vector<std::int64_t>(piece.stream(), sparse.count).front() == piece.size());
  });
  check_by_parts(stream, cut, [](Piece& piece) {
    const RowAdam adam{piece.result("exp_avg", piece.normal(huge_rows, f32)),
                       piece.result("exp_avg_sq", piece.uniform(huge_rows, f32))};
    piece.run(EmbeddingBackward{.ids = piece.nearby_ids({along}),
                                .grad_y = piece.normal(huge_rows, bf16),
                                .update = {piece.result("weight", piece.normal(huge_rows, f32)),
                                           adam, piece.filled({}, i64, 0)}});
  });
}

HUGE_TEST_CASE("EmbeddingBag takes a huge table and huge bags in each mode") {
  for (const BagMode mode : {BagMode::sum, BagMode::mean, BagMode::max}) {
    INFO("mode " << static_cast<int>(mode));
    check_by_parts(stream, past(boundary(stream), huge_rows[1]), [&](Piece& piece) {
      EmbeddingBagForward forward{.ids = piece.nearby_ids({along, 3}),
                                  .weight = piece.normal(huge_rows, bf16),
                                  .y = piece.output("y", huge_rows, bf16),
                                  .mode = mode};
      Gradient grad_factors;
      if (mode == BagMode::sum) {
        forward.per_sample_weights = piece.normal({along, 3}, f32);
        grad_factors = piece.output("grad_per_sample_weights", {along, 3}, f32);
      } else if (mode == BagMode::mean) {
        forward.ids = forward.ids.reshape({forward.ids.numel()});
        forward.offsets = piece.counting(3);
      } else {
        forward.max_positions = piece.filled(huge_rows, i32, -1);
      }
      piece.run(forward);
      piece.run(EmbeddingBagBackward{.ids = forward.ids,
                                     .offsets = forward.offsets,
                                     .grad_y = forward.y,
                                     .grad_weight = piece.output("grad_weight", huge_rows, bf16),
                                     .mode = mode,
                                     .per_sample_weights = forward.per_sample_weights,
                                     .max_positions = forward.max_positions,
                                     .weight = forward.weight,
                                     .grad_per_sample_weights = grad_factors});
    });
  }
}

HUGE_TEST_CASE("The embedding ops take the most ids") {
  static_assert(max_ids == std::int64_t{1} << 30);
  const std::int64_t count = boundary(stream) / 2;
  const Dims table{600, 4};
  check_by_parts(stream, {count, count / 4}, [&](Piece& piece) {
    const TensorView ids = piece.integers({along}, 0, table[0]);
    const TensorView weight = piece.coins(table, bf16);
    const TensorView y = piece.output("y", {along, table[1]}, bf16);
    piece.run(EmbeddingForward{ids, weight, y});
    piece.run(EmbeddingBackward{ids, y, piece.total("grad_weight", table)});
    // This sum is too large to be exact.
    piece.run(EmbeddingBagForward{.ids = ids.reshape({1, piece.size()}),
                                  .weight = weight,
                                  .y = piece.total("bag", {1, table[1]}, 1e-5),
                                  .mode = BagMode::sum});
  });
}

HUGE_TEST_CASE("The embedding ops take the widest rows") {
  const std::int64_t width = boundary(stream) / 2;
  check_by_parts(stream, {width, width / 4}, [](Piece& piece) {
    // Row 0 is left out, so that it is zeroed.
    const TensorView ids = piece.integers({3}, 1, 3);
    piece.run(Fill{last(ids, 1), 2});
    const TensorView weight = piece.normal({3, along}, bf16);
    const TensorView y = piece.output("y", {3, along}, bf16);
    piece.run(EmbeddingForward{ids, weight, y});
    piece.run(EmbeddingBackward{ids, y, piece.output("grad_weight", {3, along}, bf16)});
    piece.run(EmbeddingBagForward{
        .ids = ids.reshape({1, 3}), .weight = weight, .y = piece.output("bag", {1, along}, bf16)});
  });
}

/// The checksums of what each op makes of the last `window` rows of a table.
std::vector<std::uint64_t> results_at_the_end(const Stream& stream, std::int64_t rows,
                                              std::int64_t window, std::int64_t count) {
  std::vector<std::int64_t> places(count);
  for (std::int64_t i = 0; i < count; ++i) places[i] = rows - 1 - (i * i % window);
  const Tensor ids{{count}, i64, stream}, y{{count, 1}, bf16, stream};
  const Tensor table = Tensor::zeros({rows, 1}, bf16, stream);
  const TensorView end = last(table, window);
  upload(stream, ConstTensorView{places.data(), ids.shape()}, ids);
  run(stream, FillNormal{end});

  std::vector<std::uint64_t> checksums;
  const auto note = [&](const AnyOp& op, const ConstTensorView& result) {
    run_any(stream, op);
    checksums.push_back(checksum(stream, result));
  };
  note(EmbeddingRenorm{ids, table, 0.5}, end);
  note(EmbeddingBagForward{.ids = ids.reshape({count, 1}), .weight = table, .y = y}, y);
  run(stream, Fill{y, nan});
  note(EmbeddingForward{ids, table, y}, y);
  note(EmbeddingBackward{.ids = ids, .grad_y = y, .update = {table, RowSgd{0.5}}}, end);

  const Tensor touched{{count}, i64, stream}, found{{}, i64, stream};
  const Tensor values = Tensor::zeros(y.shape(), f32, stream);
  note(EmbeddingBackward{.ids = ids, .grad_y = y, .sparse = {rows, touched, values, found}},
       values);
  CHECK(to_vector<std::int64_t>(stream, touched)[to_vector<std::int64_t>(stream, found)[0] - 1] ==
        rows - 1);

  run(stream, Fill{table, 1});
  note(EmbeddingBackward{ids, y, table}, end);
  const Tensor rest{{}, f32, stream};
  run(stream, Sum{table.slice(0, 0, rows - window), rest});
  CHECK(to_vector<float>(stream, rest).front() == 0);
  return checksums;
}

HUGE_TEST_CASE("The embedding ops take ids up to the tallest table's end") {
  static_assert(max_table_rows == (std::int64_t{1} << 32) - 1);
  constexpr std::int64_t window = 1009;
  // A GPU ranks few ids, and sorts many by their digits.
  for (const std::int64_t count : {100, 20'000}) {
    INFO(count << " ids");
    CHECK(results_at_the_end(stream, (2 * boundary(stream)) - 1, window, count) ==
          results_at_the_end(stream, window, window, count));
  }
}

}  // namespace
}  // namespace dlops::test
