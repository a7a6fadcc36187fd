// What the embedding ops decide from shapes alone: which calls they refuse, and their scratch.

#include "support/errors.hpp"
#include "support/phantoms.hpp"
#include "support/settings.hpp"

namespace dlops::test {
namespace {

using enum DType;

/// A new tensor, which serves as an input or as an output.
TensorView zeros(Stage& stage, const Dims& shape, DType dtype = f32) {
  return stage.update("tensor", Array{shape, dtype});
}

DEVICE_TEST_CASE("EmbeddingForward and EmbeddingRenorm name a bad argument", "[embedding]") {
  using Op = EmbeddingForward;
  Stage stage{stream};
  const TensorView weight = zeros(stage, {10, 3});
  const Op valid{zeros(stage, {2}, i64), weight, zeros(stage, {2, 3})};
  const Variations forward{stage, valid};
  forward.refused(&Op::ids, {}, "ids");
  forward.refused(&Op::ids, zeros(stage, {2}), "ids", {"f32"});
  forward.refused(&Op::weight, {}, "weight");
  forward.refused(&Op::weight, zeros(stage, {30}), "weight", {"[30]"});
  forward.refused(&Op::weight, zeros(stage, {10, 3}, i32), "weight", {"i32"});
  forward.refused(&Op::y, zeros(stage, {3, 2}), "y", {"[3, 2]", "[2, 3]"});
  forward.refused(&Op::y, weight.slice(0, 4, 6), "y", {"weight"});
  Dims deepest;
  while (deepest.size() < max_rank) deepest.push_back(1);
  forward.refused(&Op::ids, zeros(stage, deepest, i32), "ids");

  const Variations renorm{stage, EmbeddingRenorm{valid.ids, weight}};
  renorm.refused(&EmbeddingRenorm::weight, zeros(stage, {2, 5, 3}), "weight", {"[2, 5, 3]"});
  renorm.refused(&EmbeddingRenorm::weight,
                 TensorView{weight.data<float>(), {10, 3}, {0, 1}, stream.device()}, "weight");
  renorm.refused(&EmbeddingRenorm::max_norm, -1.0, "max_norm", {"-1"});
  renorm.refused(&EmbeddingRenorm::max_norm, nan, "max_norm");
  renorm.refused(&EmbeddingRenorm::norm_type, nan, "norm_type");
}

/// Varies the forms of a call with four ids and a dense gradient of [10, 3].
template <class Op>
void check_forms(Stage& stage, const Op& valid) {
  const Variations op{stage, valid};
  const auto table = [&] { return zeros(stage, {10, 3}); };
  op.refused(&Op::grad_y, {}, "grad_y");
  op.refused(&Op::grad_y, zeros(stage, {5, 3}), "grad_y", {"[5, 3]"});
  op.refused(&Op::grad_y, valid.grad_weight.slice(0, 0, valid.grad_y.size(0)), "grad_weight",
             {"grad_y"});
  op.refused(&Op::grad_weight, zeros(stage, {10, 4}), "grad_weight", {"[10, 4]", "[10, 3]"});
  op.refused(&Op::padding_idx, 10, "padding_idx", {"10"});
  op.refused(&Op::padding_idx, -11, "padding_idx", {"-11", "10"});

  using Sparse = SparseGradient;
  const Sparse sparse{10, zeros(stage, {4}, i32), zeros(stage, {4, 3}), zeros(stage, {}, i64)};
  CHECK(supports(stage.stream(), with(valid, &Op::sparse, sparse)));
  op.refused(&Op::sparse, with(sparse, &Sparse::table_rows, 9), "sparse.table_rows", {"9", "10"});
  op.refused(&Op::sparse, with(sparse, &Sparse::rows, zeros(stage, {3}, i32)), "sparse.rows",
             {"4"});
  op.refused(&Op::sparse, with(sparse, &Sparse::rows, zeros(stage, {4})), "sparse.rows", {"f32"});
  op.refused(&Op::sparse, with(sparse, &Sparse::values, {}), "sparse.values");
  op.refused(&Op::sparse, with(sparse, &Sparse::values, zeros(stage, {5, 3})), "sparse.values");
  op.refused(&Op::sparse, with(sparse, &Sparse::count, {}), "sparse.count");
  op.refused(&Op::sparse, with(sparse, &Sparse::count, zeros(stage, {}, i32)), "sparse.count");
  const Variations alone{stage, with(with(valid, &Op::grad_weight, {}), &Op::sparse, sparse)};
  for (const std::int64_t rows : {std::int64_t{0}, max_table_rows + 1})
    alone.refused(&Op::sparse, with(sparse, &Sparse::table_rows, rows), "sparse.table_rows");
  alone.refused(&Op::sparse, with(sparse, &Sparse::table_rows, (std::int64_t{1} << 31) + 1),
                "sparse.rows", {"i64"});

  const TensorView weight = table();
  const TensorView step = zeros(stage, {}, i64);
  op.refused(&Op::update, {zeros(stage, {9, 3})}, "update.weight", {"[9, 3]", "[10, 3]"});
  op.refused(&Op::update, {valid.grad_weight}, "update.weight", {"grad_weight"});
  op.refused(&Op::update, {.optimizer = RowAdagrad{table()}}, "update.weight");
  op.refused(&Op::update, {weight, RowSgd{-1.0}}, "learning_rate", {"-1"});
  op.refused(&Op::update, {weight, RowAdagrad{}}, "sum");
  op.refused(&Op::update, {weight, RowAdagrad{weight}}, "sum", {"update.weight"});
  op.refused(&Op::update, {weight, RowAdagrad{table(), 0.1, 0.5}}, "step");
  op.refused(&Op::update, {weight, RowAdagrad{table(), 0.1, -0.5}, step}, "lr_decay", {"-0.5"});
  op.refused(&Op::update, {weight, RowAdam{table(), table()}}, "step");
  op.refused(&Op::update, {weight, RowAdam{table(), zeros(stage, {3})}, step}, "exp_avg_sq");
  op.refused(&Op::update, {weight, RowAdam{table(), table(), 0.1, 1.0}, step}, "beta1", {"1"});
  op.refused(&Op::update, {.weight = weight, .step = zeros(stage, {}, i32)}, "step", {"i32"});
  op.refused(&Op::update, {.weight = weight, .loss_scale = 0.0}, "loss_scale");
  op.refused(&Op::update, {.weight = weight, .skipped = zeros(stage, {2}, i32)}, "skipped");
}

DEVICE_TEST_CASE("EmbeddingBackward names a bad argument", "[embedding]") {
  Stage stage{stream};
  check_forms(stage, EmbeddingBackward{zeros(stage, {4}, i64), zeros(stage, {4, 3}),
                                       zeros(stage, {10, 3})});
}

/// Varies the bags of a sum over four ids in two bags.
template <class Op>
void check_bags(Stage& stage, const Op& valid) {
  const Variations op{stage, valid};
  op.refused(&Op::ids, zeros(stage, {2, 2}, i64), "ids", {"[2, 2]"});
  op.refused(&Op::offsets, {}, "ids", {"[4]"});
  op.refused(&Op::offsets, zeros(stage, {2}), "offsets", {"f32"});
  op.refused(&Op::offsets, zeros(stage, {1, 2}, i64), "offsets", {"[1, 2]"});
  op.refused(&Op::mode, static_cast<BagMode>(99), "mode", {"99"});
  op.refused(&Op::padding_idx, 10, "padding_idx", {"10"});
  op.refused(&Op::per_sample_weights, zeros(stage, {3}), "per_sample_weights", {"[3]", "[4]"});
  op.refused(&Op::max_positions, zeros(stage, {2, 3}, i32), "max_positions", {"max"});
  check_invalid(
      stage,
      with(with(valid, &Op::include_last_offset, true), &Op::offsets, zeros(stage, {0}, i64)),
      "offsets", {"include_last_offset"});

  const Variations largest{stage, with(with(valid, &Op::mode, BagMode::max), &Op::max_positions,
                                       zeros(stage, {2, 3}, i32))};
  largest.refused(&Op::per_sample_weights, zeros(stage, {4}), "per_sample_weights", {"sum"});
  largest.refused(&Op::max_positions, zeros(stage, {2, 3}, i64), "max_positions", {"i64"});
  largest.refused(&Op::max_positions, zeros(stage, {2, 4}, i32), "max_positions", {"[2, 4]"});
}

DEVICE_TEST_CASE("EmbeddingBagForward names a bad argument", "[embedding]") {
  using Op = EmbeddingBagForward;
  Stage stage{stream};
  const Op valid{zeros(stage, {4}, i64), zeros(stage, {2}, i32), zeros(stage, {10, 3}),
                 zeros(stage, {2, 3}), BagMode::sum};
  check_bags(stage, valid);
  const Variations op{stage, valid};
  op.refused(&Op::weight, {}, "weight");
  op.refused(&Op::include_last_offset, true, "y", {"[2, 3]", "[1, 3]"});
}

DEVICE_TEST_CASE("EmbeddingBagBackward names a bad argument", "[embedding]") {
  using Op = EmbeddingBagBackward;
  Stage stage{stream};
  Op valid{.ids = zeros(stage, {4}, i64),
           .offsets = zeros(stage, {2}, i32),
           .grad_y = zeros(stage, {2, 3}),
           .grad_weight = zeros(stage, {10, 3}),
           .mode = BagMode::sum};
  check_bags(stage, valid);
  check_forms(stage, valid);
  check_invalid(stage, with(valid, &Op::mode, BagMode::max), "max_positions");

  valid.weight = zeros(stage, {10, 3});
  valid.grad_per_sample_weights = zeros(stage, {4});
  const Variations op{stage, valid};
  op.refused(&Op::weight, {}, "weight", {"grad_per_sample_weights"});
  op.refused(&Op::weight, zeros(stage, {10, 4}), "weight", {"[10, 4]"});
  op.refused(&Op::weight, valid.grad_weight, "grad_weight", {"weight"});
  op.refused(&Op::mode, BagMode::mean, "grad_per_sample_weights", {"sum"});
  op.refused(&Op::grad_per_sample_weights, zeros(stage, {2}), "grad_per_sample_weights", {"[2]"});
}

DEVICE_TEST_CASE("The embedding ops take sizes up to their limits, and no more", "[embedding]") {
  Phantoms view{stream};
  const auto lookup = [&](std::int64_t ids, std::int64_t rows, std::int64_t width) {
    return EmbeddingForward{view({ids}, i64), view({rows, width}), view({ids, width})};
  };
  CHECK(supports(stream, lookup(max_ids, max_table_rows, 1)));
  CHECK(supports(stream, lookup(1, 1, max_ids)));
  const Stage stage{stream};
  check_invalid(stage, lookup(max_ids + 1, 1, 1), "ids", {"1073741825", "1073741824"});
  check_invalid(stage, lookup(1, max_table_rows + 1, 1), "weight", {"4294967296", "4294967295"});
  check_invalid(stage, lookup(1, 1, max_ids + 1), "weight", {"1073741825"});
}

/// Checks a backward op's scratch in each form, and on tables of any height.
template <class Op>
void check_scratch(const Stream& stream, const Op& op, Phantoms view) {
  const std::int64_t ids = op.ids.numel();
  const std::int64_t width = op.grad_y.size(-1);
  const std::int64_t bound = (op.grad_y.numel() * 4 / 4) + (32 * ids) + (1 << 20);
  for (const std::int64_t rows : {std::int64_t{200}, std::int64_t{1'000'000}, max_table_rows}) {
    const Dims table{rows, width};
    const RowUpdate update{.weight = view(table),
                           .optimizer = RowAdam{view(table), view(table)},
                           .step = view({}, i64),
                           .skip_nonfinite = true};
    const std::array forms{
        with(op, &Op::grad_weight, view(table)),
        with(op, &Op::sparse, {rows, view({ids}, i64), view({ids, width}), view({}, i64)}),
        with(op, &Op::update, update)};
    for (const Op& form : forms) {
      INFO(Op::name << ", form " << &form - forms.data() << ": " << ids << " ids, grad_y "
                    << to_string(op.grad_y.shape()) << ", " << rows << " rows");
      const auto bytes = static_cast<std::int64_t>(scratch_bytes(stream, form, {Policy::Safe}));
      REQUIRE(bytes < bound);
    }
  }
}

constexpr std::array id_counts{0, 1, 700, 1025, 8193, 65'536, 163'840, 1 << 20, 1 << 26, 1 << 30};
constexpr std::array widths{1, 3, 16, 128, 650, 4096};

DEVICE_TEST_CASE(
    "EmbeddingBackward's scratch is under a quarter of grad_y, 32 bytes an id and 1 MiB",
    "[embedding]") {
  const Stream team = with_threads(stream, 16);
  for (const std::int64_t ids : id_counts) {
    for (const std::int64_t width : widths) {
      Phantoms view{stream};
      const EmbeddingBackward op{view({ids}, i64), view({ids, width})};
      check_scratch(team, op, view);
    }
  }
}

DEVICE_TEST_CASE("EmbeddingBagBackward's scratch has the same bound", "[embedding]") {
  const Stream team = with_threads(stream, 16);
  for (const std::int64_t length : {1, 8, 64, 1000}) {
    for (const std::int64_t ids : id_counts) {
      for (const std::int64_t width : widths) {
        Phantoms view{stream};
        const std::int64_t bags = (ids + length - 1) / length;
        const EmbeddingBagBackward op{view({ids}, i64), view({bags}, i64), view({bags, width})};
        check_scratch(team, op, view);
      }
    }
  }
}

}  // namespace
}  // namespace dlops::test
