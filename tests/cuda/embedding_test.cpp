#include <cmath>

#include "cuda/runtime.hpp"
#include "support/errors.hpp"
#include "support/ids.hpp"
#include "support/settings.hpp"

namespace dlops::test {
namespace {

/// A table's gradient in every form, from single ids and then from bags.
class TableStep {
 public:
  explicit TableStep(std::int64_t count)
      : ids_(stage_.update("ids", Array{{count}, DType::i64})),
        rate_(stage_.update("rate", Array{{}})),
        single_{.ids = ids_,
                .grad_y = stage_.input("grad_y", uniform(rng_, {count, table[1]})),
                .grad_weight = stage_.output("grad_weight", table),
                .sparse = {table[0], stage_.update("rows", Array{{table[0]}, DType::i32}),
                           zeros("values"), stage_.output("count", {}, DType::i64)},
                .update = {.weight = zeros("weight"),
                           .optimizer = RowAdam{zeros("exp_avg"), zeros("exp_avg_sq"), rate_},
                           .step = stage_.update("step", Array{{}, DType::i64})}},
        bagged_{.ids = ids_,
                .offsets = stage_.input("offsets", growing_bags(10, count)),
                .grad_y = single_.grad_y.slice(0, 0, 10),
                .grad_weight = stage_.output("grad_weight of bags", table),
                .update = single_.update} {}

  void set(const Array& ids, double rate) const {
    upload(stream, ids.view(), ids_);
    upload(stream, filled({}, rate).view(), rate_);
  }

  void enqueue() const {
    run(stream, single_, safe);
    run(stream, bagged_, safe);
  }

  [[nodiscard]] Results results() const { return stage_.collect(); }
  [[nodiscard]] double steps_taken() const { return downloaded(stream, single_.update.step)[0]; }

  static inline const Dims table{1000, 4};
  const Stream stream{gpu()};

 private:
  TensorView zeros(const char* name) { return stage_.update(name, Array{table}); }

  Rng rng_{1};
  Stage stage_{stream};
  TensorView ids_;
  TensorView rate_;
  EmbeddingBackward single_;
  EmbeddingBagBackward bagged_;
};

TEST_CASE("Replays of an embedding's backward, on new ids, equal direct calls",
          "[embedding][gpu]") {
  Rng rng{2};
  for (const std::int64_t count : {100, light_pass() ? 1100 : 100'000}) {
    INFO(count << " ids");
    const TableStep direct{count};
    const TableStep replayed{count};
    const RawGraph graph{replayed.stream, [&] { replayed.enqueue(); }};
    CHECK(replayed.steps_taken() == 0);
    const std::int64_t rows = TableStep::table[0];
    for (const Array& ids : {zipf_ids(rng, {count}, rows), filled({count}, 7, DType::i64),
                             whole_numbers(rng, {count}, 0, rows - 1, DType::i64)}) {
      const double rate = rng.unit();
      direct.set(ids, rate);
      direct.enqueue();
      replayed.set(ids, rate);
      graph.replay();
      REQUIRE(difference(replayed.results(), direct.results()) == "");
    }
    CHECK(replayed.steps_taken() == 6);
  }
}

TEST_CASE("A Fast EmbeddingBackward can be captured", "[embedding][gpu]") {
  const Stream stream{gpu()};
  Stage stage{stream};
  const EmbeddingBackward op{stage.input("ids", filled({100}, 1, DType::i64)),
                             stage.input("grad_y", filled({100, 1}, 1)),
                             stage.output("grad_weight", {3, 1})};
  const RawGraph graph{stream, [&] { run(stream, op, {.policy = Policy::Fast}); }};
  REQUIRE(stage.untouched());
  graph.replay();
  graph.replay();
  CHECK(difference(stage.collect()[0].values, array_of({3, 1}, {0, 100, 0})) == "");
}

TEST_CASE("Fast keeps its precision when one id has every maximum", "[embedding][gpu]") {
  const Stream stream{gpu()};
  for (const std::int64_t bags : {32768, 65536}) {
    Stage stage{stream};
    Array positions{{bags, 1}, DType::i32};
    for (std::int64_t bag = 0; bag < bags; ++bag) positions.set(bag, static_cast<double>(bag));
    const EmbeddingBagBackward op{.ids = stage.input("ids", filled({bags, 1}, 0, DType::i32)),
                                  .grad_y = stage.input("grad_y", filled({bags, 1}, 0.1)),
                                  .grad_weight = stage.output("grad_weight", {1, 1}),
                                  .mode = BagMode::max,
                                  .max_positions = stage.input("max_positions", positions)};
    run(stream, op, {.policy = Policy::Fast});
    CHECK(std::abs((stage.collect()[0].values[0] / (0.1 * static_cast<double>(bags))) - 1) < 2e-5);
  }
}

// As a graph, all ops are enqueued before the first has run, which direct calls would leave to
// chance.
TEST_CASE("The first bad id is kept, and updates wait until it is thrown", "[embedding][gpu]") {
  const Stream stream{gpu()};
  Stage others{stream};
  Stage weights{stream};
  const auto ids = [&](double last) {
    return others.input("ids", array_of({3}, {0, 1, last}, DType::i64));
  };
  const auto ones = [&] { return weights.update("tensor", filled({10, 4}, 1)); };
  const auto counter = [&] { return weights.update("step", Array{{}, DType::i64}); };
  const ConstTensorView grad_y = others.input("grad_y", filled({3, 4}, 1));
  const TensorView skipped = others.output("skipped", {}, DType::i32);
  const std::vector<AnyOp> lookups{
      EmbeddingForward{ids(20), ones(), others.output("y", {3, 4})},
      EmbeddingBackward{ids(30), grad_y, others.output("grad_weight", {10, 4})}};
  const std::vector<AnyOp> updates{
      EmbeddingBackward{.ids = ids(2),
                        .grad_y = grad_y,
                        .update = {.weight = ones(),
                                   .optimizer = RowAdam{ones(), ones()},
                                   .step = counter(),
                                   .skipped = skipped}},
      EmbeddingBagBackward{.ids = ids(2).reshape({3, 1}), .grad_y = grad_y, .update = {ones()}},
      EmbeddingRenorm{ids(2), ones()},
      Sgd{.parameters = weights.keep<SgdParameter>({{ones(), ones()}}), .step = counter()}};
  const auto enqueue = [&](const std::vector<AnyOp>& ops) {
    for (const AnyOp& op : ops) run_any(stream, op, safe);
  };
  const RawGraph graph{stream, [&] {
                         enqueue(lookups);
                         enqueue(updates);
                       }};
  for (int replay = 0; replay < 2; ++replay) {
    graph.replay();
    check_throws<IndexError>({"EmbeddingForward", "20"}, [&] { stream.synchronize(); });
    CHECK(weights.untouched());
    CHECK(downloaded(stream, skipped)[0] == 1);
  }
  enqueue(updates);
  CHECK(downloaded(stream, skipped)[0] == 0);
  CHECK_FALSE(weights.untouched());
}

}  // namespace
}  // namespace dlops::test
