#include "contract/contract.hpp"
#include "support/errors.hpp"
#include "support/ids.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace dlops::test {
namespace {

/// The CPU throws from the op itself, and a GPU later.
template <class Error>
Error error_of(const Stream& stream, const AnyOp& op, const RunOptions& options = safe) {
  const auto error = thrown_by<Error>([&] {
    run_any(stream, op, options);
    stream.synchronize();
  });
  CHECK_NOTHROW(stream.synchronize());
  return error;
}

/// Stages calls on a table of ten rows, with every output that they can have.
class Calls {
 public:
  Calls(Stage& stage, const Array& ids, const Array& offsets, bool include_last_offset = false)
      : stage_(stage), ids_(ids), offsets_(offsets), include_last_offset_(include_last_offset) {}

  static constexpr int first_with_bags = 3;
  static constexpr int count = 9;

  AnyOp operator[](int call) {
    const ConstTensorView ids = stage_.input("ids", ids_);
    const Dims y_shape{ids.numel(), width};
    if (call == 0) return EmbeddingForward{ids, tensor("weight", table), tensor("y", y_shape)};
    if (call == 1) return with_forms(EmbeddingBackward{ids, tensor("grad_y", y_shape)});
    if (call == 2) return EmbeddingRenorm{ids, tensor("weight", table), 0.1};
    if (call < 6) return bag_forward(ids, bag_modes[call % 3]);
    return bag_backward(ids, bag_modes[call % 3]);
  }

 private:
  static constexpr std::int64_t width = 4;
  static inline const Dims table{10, width};

  TensorView tensor(const char* name, const Dims& shape) {
    return stage_.update(name, uniform(rng_, shape));
  }

  [[nodiscard]] Dims pooled() const {
    return {offsets_.size() - (include_last_offset_ ? 1 : 0), width};
  }

  template <class Op>
  Op with_forms(Op op) {
    op.grad_weight = tensor("grad_weight", table);
    op.sparse = {10, stage_.update("rows", Array{{10}, DType::i32}), tensor("values", table),
                 stage_.update("count", filled({}, 77, DType::i64))};
    op.update = {.weight = tensor("weight", table),
                 .optimizer = RowAdam{tensor("exp_avg", table), tensor("exp_avg_sq", table)},
                 .step = stage_.update("step", Array{{}, DType::i64}),
                 .skipped = stage_.update("skipped", filled({}, 77, DType::i32))};
    return op;
  }

  template <class Op>
  Op bags(const ConstTensorView& ids, BagMode mode) {
    Op op{.ids = ids,
          .offsets = stage_.input("offsets", offsets_),
          .mode = mode,
          .include_last_offset = include_last_offset_};
    if (mode == BagMode::sum) op.per_sample_weights = tensor("per_sample_weights", ids.shape());
    if (mode == BagMode::max)
      op.max_positions =
          stage_.update("max_positions", whole_numbers(rng_, pooled(), 0, 4, DType::i32));
    return op;
  }

  EmbeddingBagForward bag_forward(const ConstTensorView& ids, BagMode mode) {
    auto op = bags<EmbeddingBagForward>(ids, mode);
    op.weight = tensor("weight", table);
    op.y = tensor("y", pooled());
    return op;
  }

  EmbeddingBagBackward bag_backward(const ConstTensorView& ids, BagMode mode) {
    auto op = with_forms(bags<EmbeddingBagBackward>(ids, mode));
    op.grad_y = tensor("grad_y", pooled());
    if (mode == BagMode::sum) {
      op.weight = op.update.weight;
      op.grad_per_sample_weights = tensor("grad_per_sample_weights", ids.shape());
    }
    return op;
  }

  Rng rng_{1};
  Stage& stage_;
  Array ids_;
  Array offsets_;
  bool include_last_offset_;
};

DEVICE_TEST_CASE("A bad id is an IndexError, after which the stream works", "[embedding]") {
  Stage stage{stream};
  const EmbeddingForward op{stage.input("ids", array_of({3}, {0, 1, 20}, DType::i64)),
                            stage.input("weight", filled({10, 1}, 5)), stage.output("y", {3, 1})};
  const auto error = error_of<IndexError>(stream, op);
  CHECK(std::string{error.what()} ==
        "EmbeddingForward: ids holds 20 at position 2, but there are 10 rows");
  CHECK(error.position() == 2);
  CHECK(error.value() == 20);
  CHECK(error.limit() == 10);
  CHECK(difference(downloaded(stream, op.y), array_of({3, 1}, {5, 5, 0})) == "");

  run(stream, with(op, &EmbeddingForward::ids, stage.input("ids", filled({3}, 9, DType::i64))));
  CHECK(difference(downloaded(stream, op.y), filled({3, 1}, 5)) == "");
}

DEVICE_TEST_CASE("The lowest bad id is reported; it reads zeros, and no weight changes",
                 "[embedding]") {
  // 2^32 would be row 0 if it were cut to 32 bits.
  constexpr std::array<std::int64_t, 4> bad_values{10, -1, std::int64_t{1} << 32,
                                                   std::numeric_limits<std::int64_t>::min()};
  Rng rng{1};
  int round = 0;
  for (const std::int64_t count : {5, 200, 1500, 9000}) {
    for (int call = 0; call < Calls::count; ++call) {
      const std::int64_t bad = bad_values[round++ % bad_values.size()];
      if (light_pass() && count != 200 && (count != 9000 || call != 1)) continue;
      const bool narrow = (bad == 10 || bad == -1) && rng.one_in(2);
      Array ids = whole_numbers(rng, {count}, 0, 9, narrow ? DType::i32 : DType::i64);
      const std::int64_t lowest = count / 3;
      for (std::int64_t i = lowest; i < count; i += 3)
        ids.set(i, i == lowest ? static_cast<double>(bad) : 77);
      const Array offsets = growing_bags(4, count);

      Stage stage{stream, randomly_placed(), rng.bits()};
      const AnyOp op = Calls{stage, ids, offsets}[call];
      INFO("call " << call << ": " << stage.describe());
      CHECK(error_of<IndexError>(stream, op).what() == text(name_of(op), ": ids holds ", bad,
                                                            " at position ", lowest,
                                                            ", but there are 10 rows"));
      Stage host{Stream{}};
      contract::compute_any(Calls{host, ids, offsets}[call]);
      CHECK(difference(stage.collect(), host.collect()) == "");
    }
  }
}

DEVICE_TEST_CASE("Every EmbeddingBackward kernel reports a bad id at its row-major position",
                 "[embedding]") {
  for (const KernelInfo& kernel : list_kernels<EmbeddingBackward>()) {
    Stage stage{stream, all_placed(Placement::transposed)};
    const EmbeddingBackward op{
        .ids = stage.input("ids", array_of({2, 3}, {0, 1, 3, -1, 1, 2}, DType::i32)),
        .grad_y = stage.input("grad_y", filled({2, 3, 1}, 1)),
        .grad_weight = stage.output("grad_weight", {3, 1}),
        .padding_idx = -1};
    const RunOptions forced{.policy = Policy::Fast, .kernel = kernel.name};
    if (!supports(stream, op, forced)) continue;
    INFO(kernel.name);
    const auto error = error_of<IndexError>(stream, op, forced);
    CHECK(error.position() == 2);
    CHECK(error.value() == 3);
    CHECK(difference(stage.collect()[0].values, array_of({3, 1}, {1, 2, 0})) == "");
  }
}

DEVICE_TEST_CASE("Ids are checked whatever the table's size", "[embedding]") {
  Stage stage{stream};
  const ConstTensorView ids = stage.input("ids", array_of({2}, {1, -2}, DType::i32));
  const auto value_in = [&](const AnyOp& op) { return error_of<IndexError>(stream, op).value(); };
  const auto zeros = [&](const Dims& shape, DType dtype = DType::f32) {
    return stage.update("tensor", Array{shape, dtype});
  };
  CHECK(value_in(EmbeddingForward{ids, zeros({0, 3}), zeros({2, 3})}) == 1);
  CHECK(value_in(EmbeddingBackward{ids, zeros({2, 3}), zeros({0, 3})}) == 1);
  CHECK(value_in(EmbeddingForward{ids, zeros({5, 0}), zeros({2, 0})}) == -2);
  CHECK(value_in(EmbeddingBackward{ids, zeros({2, 0}), zeros({5, 0})}) == -2);
  // As an unsigned 32-bit number, -2 would be this table's last row.
  const SparseGradient sparse{max_table_rows, zeros({2}, DType::i64), zeros({2, 3}),
                              zeros({}, DType::i64)};
  CHECK(value_in(EmbeddingBackward{.ids = ids, .grad_y = zeros({2, 3}), .sparse = sparse}) == -2);
  CHECK(downloaded(stream, sparse.count)[0] == 1);
}

struct BadOffsets {
  Array offsets;
  bool include_last_offset;
  const char* message;
};

std::vector<BadOffsets> bad_offsets() {
  const auto of = [](std::initializer_list<double> values, DType dtype = DType::i64) {
    return array_of({std::ssize(values)}, values, dtype);
  };
  Array many = filled({3000}, 4, DType::i32);
  for (const int position : {0, 1500, 1600, 2999}) many.set(position, 0);
  return {{of({0, 3, 2, 9}), false, "2 at position 2, but the offset before it is 3"},
          {of({0, 6}, DType::i32), false, "6 at position 1, but there are 5 ids"},
          {of({0, 2, 6}), true, "6 at position 2, but there are 5 ids"},
          {of({1, 2}), false, "1 at position 0, but the first bag must start at 0"},
          {of({0, -1, 3}, DType::i32), true, "-1 at position 1, but the offset before it is 0"},
          {of({0, 0x1p32 + 1, 3}), false, "4294967297 at position 1, but there are 5 ids"},
          {many, false, "0 at position 1500, but the offset before it is 4"}};
}

/// What a GPU leaves behind: the results of empty bags, and a skipped update.
Results with_empty_bags(const Array& ids, const BadOffsets& bad, int call) {
  Stage host{Stream{}};
  const Array zeros{{bad.offsets.size() + (bad.include_last_offset ? 0 : 1)}, DType::i64};
  AnyOp op = Calls{host, ids, zeros, /*include_last_offset=*/true}[call];
  if (auto* backward = std::get_if<EmbeddingBagBackward>(&op)) {
    *backward->update.skipped.data<std::int32_t>() = 1;
    backward->update = {};
  }
  contract::compute_any(op);
  return host.collect();
}

DEVICE_TEST_CASE("A bad offset is named, ahead of a bad id", "[embedding]") {
  const Array ids = array_of({5}, {20, 1, 2, 3, 4}, DType::i64);
  std::uint64_t round = 0;
  for (const BadOffsets& bad : bad_offsets()) {
    for (int call = Calls::first_with_bags; call < Calls::count; ++call) {
      if (round++ % 7 != 0 && light_pass()) continue;
      Stage stage{stream, randomly_placed(), round};
      const AnyOp op = Calls{stage, ids, bad.offsets, bad.include_last_offset}[call];
      INFO("call " << call << ", " << bad.message << ": " << stage.describe());
      CHECK(error_of<InvalidArgument>(stream, op).what() ==
            text(name_of(op), ": offsets holds ", bad.message));
      if (stream.device() == Device::cpu()) {
        CHECK(stage.untouched());
      } else {
        CHECK(difference(stage.collect(), with_empty_bags(ids, bad, call)) == "");
      }
    }
  }
}

DEVICE_TEST_CASE("The kernels for small problems treat bad bags as the general ones do",
                 "[embedding]") {
  const bool is_cpu = stream.device() == Device::cpu();
  const Array ids = array_of({5}, {1, 20, 2, 1, -4}, DType::i64);
  std::vector<BadOffsets> all = bad_offsets();
  // In place of the 3,000 offsets, which `cuda.few_ids` refuses.
  all.back() = {array_of({2}, {0, 3}, DType::i64), false, "only ids are bad"};
  for (const BadOffsets& bad : all) {
    // `cpu.scattered` takes only the last call, the gradient of maxima.
    for (int call = is_cpu ? Calls::count - 1 : Calls::first_with_bags; call < Calls::count;
         ++call) {
      const auto outcome = [&](bool few) {
        Stage stage{stream};
        AnyOp op = Calls{stage, ids, bad.offsets, bad.include_last_offset}[call];
        auto* const backward = std::get_if<EmbeddingBagBackward>(&op);
        if (backward != nullptr) {
          backward->sparse = {};
          backward->update = {};
          backward->grad_per_sample_weights = {};
        }
        const char* const general = backward != nullptr ? "cuda.sorted" : "cuda.vector";
        const char* const on_gpu = few ? "cuda.few_ids" : general;
        const char* const on_cpu = few ? "cpu.scattered" : "cpu.sorted";
        const RunOptions forced{.kernel = is_cpu ? on_cpu : on_gpu};
        const std::string message = error_of<Error>(stream, op, forced).what();
        return std::pair{message, stage.collect()};
      };
      INFO("call " << call << ", " << bad.message);
      const auto [message, results] = outcome(true);
      const auto [wanted_message, wanted] = outcome(false);
      CHECK(message == wanted_message);
      CHECK(difference(results, wanted) == "");
    }
  }
}

DEVICE_TEST_CASE("A bad hyperparameter in a view is an error, and the table survives",
                 "[embedding]") {
  Stage stage{stream};
  const auto ones = [&] { return stage.update("tensor", filled({2, 3}, 1)); };
  const auto view = [&](double value, DType dtype = DType::f32) {
    return stage.update("value", filled({}, value, dtype));
  };
  const ConstTensorView ids = stage.input("ids", array_of({2}, {1, 0}, DType::i64));
  const auto check_update = [&](const RowUpdate& update, Words words) {
    const EmbeddingBackward op{.ids = ids, .grad_y = ones(), .update = update};
    check_mentions(error_of<InvalidArgument>(stream, op).what(), words);
  };
  check_update({ones(), RowSgd{view(-1)}}, {"EmbeddingBackward", "learning_rate", "-1"});
  check_update({.weight = ones(), .loss_scale = view(0)}, {"loss_scale", "0"});
  check_update({ones(), RowAdagrad{.sum = ones(), .eps = view(nan)}}, {"eps", "nan"});
  check_update({ones(), RowAdam{ones(), ones()}, view(-1, DType::i64)}, {"step", "-1"});
  check_update(
      {ones(), RowAdam{ones(), ones(), 0.1, 0.9, view(1, DType::f64)}, view(0, DType::i64)},
      {"beta2", "1"});
  check_mentions(error_of<InvalidArgument>(stream, EmbeddingRenorm{ids, ones(), view(-1)}).what(),
                 {"EmbeddingRenorm", "max_norm", "-1"});
  CHECK(stage.untouched());
}

}  // namespace
}  // namespace dlops::test
