#include <cmath>

#include "conformance/check.hpp"
#include "conformance/lookup.hpp"
#include "support/settings.hpp"

namespace dlops::test {
namespace {

using Lookups = std::vector<Lookup>;

Lookup with_runs(const Sizes& runs, std::int64_t width) {
  return {.ids = {total(runs)}, .rows = std::ssize(runs) + 1, .width = width, .runs = runs};
}

Lookup with_bags(const Sizes& bags, std::int64_t width, BagMode mode) {
  return {.ids = {total(bags)}, .rows = 90, .width = width, .mode = mode, .bags = bags};
}

/// For the light pass: few ids and many, short sums and long, each form and each mode.
Lookups essential_lookups() {
  using enum BagMode;
  return {{{40}, 9, 4, Spread::zipf, Forms::dense, Cut::gaps, max},
          {{7, 30}, 50, 33, Spread::uniform, Forms::dense, Cut::matrix, mean},
          {{900}, 30, 40, Spread::zipf, Forms::dense, Cut::ragged, mean},
          {{200}, 20, 128, Spread::zipf, Forms::update, Cut::ragged, sum},
          {{1500}, 300, 3, Spread::zipf, Forms::all, Cut::one_long, max},
          {{4200}, 5, 4, Spread::equal, Forms::sparse, Cut::one_long, mean},
          {{9000}, 700, 2, Spread::zipf, Forms::all, Cut::ragged, sum}};
}

Lookups common_lookups() {
  Lookups all{{{}, 3, 5},          {{0}, 4, 3},          {{0}, 0, 3},      {{0, 3}, 4, 2},
              {{3, 0}, 4, 2},      {{1}, 1, 1},          {{5, 1}, 7, 8},   {{33, 70}, 40, 4},
              {{2, 3, 4}, 6, 6},   {{2, 1, 3, 2}, 9, 4}, {{8193}, 300, 4}, {{20'000}, 5000, 3},
              {{70'001}, 1000, 1}, {{1100}, 200, 64},    {{9000}, 60, 16}, {{6000}, 900, 2},
              {{9500}, 512, 1}};
  Rng rng{1};
  for (const int width : {0, 1, 2, 3, 4, 6, 7, 16, 33, 128, 300, 650, 1028, 1031}) {
    const std::int64_t most = std::min(300, 12'000 / (width + 1));
    all.push_back({{rng.between(most / 2, most)}, rng.between(2, most / 4), width});
  }
  for (const int count : {64, 256, 1024, 2048, 4096, 8192}) {
    for (const int beside : {-1, 0, 1}) {
      const int width = count < 1024 ? rng.pick({4, 5, 12}) : rng.pick({1, 2, 4});
      all.push_back({{count + beside}, rng.pick({10, 200, 700}), width});
    }
  }
  for (const Spread spread : {Spread::equal, Spread::padding}) {
    for (const int count : {100, 9000}) all.push_back({{count}, 10, 3, spread});
  }
  return all;
}

/// Adds tables whose rows take one to four bytes to tell apart.
void add_tall_tables(Lookups& all, std::int64_t most_rows) {
  for (const std::int64_t rows : Sizes{255, 256, 257, 65'535, 65'536, 65'537, 1 << 24,
                                       (1 << 24) + 1, std::int64_t{1} << 31, max_table_rows}) {
    if (rows > most_rows) continue;
    const auto forms = rows > 257 && rows != 65'537 ? std::optional{Forms::sparse} : std::nullopt;
    if (forms && most_rows < max_table_rows) continue;
    all.push_back({{300}, rows, 1, Spread::zipf, forms});
    if (rows % 2 == 1) all.push_back({{8500}, rows, 1, std::nullopt, forms});
  }
}

/// Adds rows whose sums end on each side of each of the row sum's levels.
void add_long_runs(Lookups& all) {
  for (const int width : {1, 4, 33})
    all.push_back(with_runs({1, 63, 64, 0, 65, 127, 128, 129, 2, 192}, width));
  all.push_back(with_runs({70, 65, 129}, 260));
  for (const Sizes& runs : {Sizes{2048}, {1090, 3, 65, 700, 18, 19}}) {
    all.push_back(with_runs(runs, 70));
    all.back().forms = Forms::dense;
  }
  all.push_back(with_runs({4097}, 1));
  all.push_back(with_runs({3, 4096, 4097, 4095, 64, 8257}, 4));
  all.push_back(with_runs({70, (64 * 64 * 64) + 65}, 1));
}

void add_bags(Lookups& all) {
  for (const BagMode mode : {BagMode::sum, BagMode::mean, BagMode::max}) {
    for (const int width : {3, 36})
      all.push_back(with_bags({0, 1, 63, 64, 65, 0, 0, 128, 129, 2, 0}, width, mode));
    all.push_back(with_bags({4096, 1, 4097}, mode == BagMode::sum ? 4 : 1, mode));
    all.push_back({{2, 130}, 30, 132, Spread::uniform, std::nullopt, Cut::matrix, mode});
    for (const int count : {0, 9})
      all.push_back({{count}, 5, 4, Spread::uniform, std::nullopt, Cut::all_empty, mode});
  }
}

/// Adds dense gradients of few columns, which `cpu.scattered` takes.
void add_narrow_dense(Lookups& all, std::optional<BagMode> mode) {
  for (const int width : {1, 2, 5}) {
    for (Lookup lookup : {with_runs({1, 63, 64, 0, 65, 128, 129}, width),
                          with_runs({4096, 3, width == 1 ? 8257 : 4161}, width)}) {
      lookup.forms = Forms::dense;
      lookup.mode = mode;
      all.push_back(lookup);
    }
  }
  all.push_back({{18'000}, 135'000, 1, Spread::zipf, Forms::dense, Cut::gaps, mode});
}

template <class Op>
void check_on_lookups(const Stream& stream, const Lookups& lookups,
                      Op (*build)(Builder&, const Lookup&), bool can_be_exact = true) {
  Cases cases{can_be_exact};
  for (const Lookup& lookup : essential_lookups())
    cases.add_essential(lookup.cost(), [=](Builder& builder) { return build(builder, lookup); });
  for (const Lookup& lookup : light_pass() ? Lookups{} : lookups)
    cases.add(lookup.cost(), [=](Builder& builder) { return build(builder, lookup); });
  // `cpu.scattered` takes this one, whatever its seed.
  const Lookup narrow{{700}, 9, 3, Spread::zipf, Forms::overwritten, Cut::ragged, BagMode::max};
  cases.add_essential(narrow.cost(), [=](Builder& builder) { return build(builder, narrow); });
  check_conformance<Op>(stream, cases);
}

RowUpdate row_update(Builder& builder, const Dims& table) {
  RowUpdate update{.weight = builder.update("weight", table),
                   .maximize = builder.flag("maximize", 4),
                   .loss_scale = builder.loss_scale(),
                   .skip_nonfinite = builder.flag("skip_nonfinite")};
  const Scalar rate = builder.scalar("rate", builder.choose("rate", {0.5}, {0.01, 0.3}));
  const auto eps = [&] { return builder.scalar("eps", builder.choose("eps", {1e-8, 0.01})); };
  bool counts_steps = builder.rng().one_in(2);
  const double optimizer = builder.choose("optimizer", {0}, {1, 1, 2, 2});
  if (optimizer == 0) {
    update.optimizer = RowSgd{rate};
  } else if (optimizer == 1) {
    const double decay = builder.choose("lr_decay", {0, 0.1});
    update.optimizer = RowAdagrad{builder.update("sum", table, 0, 1), rate, decay, eps()};
    counts_steps = counts_steps || decay != 0;
  } else {
    update.optimizer = RowAdam{builder.update("exp_avg", table),
                               builder.update("exp_avg_sq", table, 0, 1),
                               rate,
                               builder.scalar("beta1", builder.choose("beta1", {0.9, 0.5, 0})),
                               builder.scalar("beta2", builder.choose("beta2", {0.999, 0.95})),
                               eps()};
    counts_steps = true;
  }
  if (counts_steps) {
    const double taken = builder.choose("step", {0, 0, 1, 6, 1000, 0x1p33});
    update.step = builder.stage().update("step", filled(builder.one_element(), taken, DType::i64));
  }
  if (builder.rng().one_in(2))
    update.skipped = builder.stage().output("skipped", builder.one_element(), DType::i32);
  return update;
}

/// `rows` and `values` start with contents, which must survive past `count`.
SparseGradient sparse_gradient(Builder& builder, const Lookup& lookup) {
  const std::int64_t capacity =
      std::min(numel(lookup.ids), lookup.rows) + builder.rng().pick({0, 0, 3});
  const DType dtype = index_type(builder, lookup.rows - 1);
  return {.table_rows = lookup.rows,
          .rows = builder.stage().update("sparse.rows", filled({capacity}, -5, dtype)),
          .values = builder.update("sparse.values", {capacity, lookup.width}),
          .count = builder.stage().output("sparse.count", builder.one_element(), DType::i64)};
}

/// Sets the fields that both backward ops have, but for the ids.
template <class Op>
void draw_gradients(Builder& builder, const Lookup& lookup, const Dims& y_shape, Op& op) {
  using enum Forms;
  Rng& rng = builder.rng();
  const Forms forms =
      lookup.forms ? *lookup.forms : rng.pick({dense, dense, sparse, update, update, all});
  const Dims table{lookup.rows, lookup.width};
  if (forms == dense || forms == all) op.grad_weight = builder.gradient("grad_weight", table);
  if (forms == overwritten) op.grad_weight = builder.stage().output("grad_weight", table);
  if (forms == sparse || forms == all) op.sparse = sparse_gradient(builder, lookup);
  if (forms == update || forms == all) op.update = row_update(builder, table);
  op.scale_grad_by_freq = !builder.exact() && lookup.forms != dense && forms != overwritten &&
                          builder.flag("scale_grad_by_freq", 3);

  // Only exact cases get a constant gradient: the errors of equal terms do not average out.
  Array grad_y = builder.exact() && rng.one_in(4) ? filled(y_shape, 1) : builder.values(y_shape);
  if (op.update.skip_nonfinite && !lookup.forms && grad_y.size() > 0 &&
      builder.flag("overflows", 3)) {
    const std::int64_t last = grad_y.size() - 1;
    const auto index = rng.pick<std::int64_t>({0, last / 2, last});
    grad_y.set(index, rng.pick({inf, -inf, nan}));
  }
  op.grad_y = builder.stage().input("grad_y", grad_y);
}

EmbeddingForward forward(Builder& builder, const Lookup& lookup) {
  return {.ids = builder.stage().input("ids", draw_ids(builder, lookup).values),
          .weight = builder.input("weight", {lookup.rows, lookup.width}),
          .y = builder.stage().output("y", joined(lookup.ids, {lookup.width}))};
}

EmbeddingBackward backward(Builder& builder, const Lookup& lookup) {
  const DrawnIds ids = draw_ids(builder, lookup);
  EmbeddingBackward op{.ids = builder.stage().input("ids", ids.values),
                       .padding_idx = ids.padding_idx};
  draw_gradients(builder, lookup, joined(lookup.ids, {lookup.width}), op);
  return op;
}

EmbeddingRenorm renorm(Builder& builder, const Lookup& lookup) {
  const double p = builder.choose("norm_type", {2, 2, 2, 1, 0, 3, 0.5, -1, inf, -inf});
  // Near a typical row's norm, so that some rows are scaled and some are not.
  const double width = static_cast<double>(lookup.width) + 1;
  double typical = p > 0 ? std::pow(width / (p + 1), 1 / p) : 0.3 / width;
  if (p == 0) typical = width - 1;
  if (p == inf) typical = 1 - (1 / width);
  const double limit =
      typical * builder.choose("of the typical norm", {1, 1, 0.5, 0.5, 0x1p-70, 0});
  return {.ids = builder.stage().input("ids", draw_ids(builder, lookup).values),
          .weight = builder.update("weight", {lookup.rows, lookup.width}),
          .max_norm = builder.scalar("max_norm", limit),
          .norm_type = p};
}

EmbeddingBagForward bag_forward(Builder& builder, const Lookup& lookup) {
  EmbeddingBagForward op;
  const Dims y_shape{draw_bags(builder, lookup, op).count(), lookup.width};
  op.weight = builder.stage().input("weight", builder.values({lookup.rows, lookup.width}));
  op.y = builder.stage().output("y", y_shape);
  if (op.mode == BagMode::max && !builder.rng().one_in(4))
    op.max_positions = builder.stage().output("max_positions", y_shape, DType::i32);
  return op;
}

EmbeddingBagBackward bag_backward(Builder& builder, const Lookup& lookup) {
  EmbeddingBagBackward op;
  const DrawnBags bags = draw_bags(builder, lookup, op);
  draw_gradients(builder, lookup, {bags.count(), lookup.width}, op);
  if (op.mode == BagMode::max) {
    op.max_positions = builder.stage().input("max_positions",
                                             draw_max_positions(builder.rng(), bags, lookup.width));
  }
  if (op.mode == BagMode::sum && !lookup.too_tall() && (lookup.mode || !builder.rng().one_in(3))) {
    op.grad_per_sample_weights = builder.gradient("grad_per_sample_weights", op.ids.shape());
    op.weight = op.update.weight.present() && !builder.rng().one_in(4)
                    ? ConstTensorView{op.update.weight}
                    : builder.input("read weight", {lookup.rows, lookup.width});
  }
  return op;
}

DEVICE_TEST_CASE("EmbeddingForward kernels keep their guarantees", "[conformance][embedding]") {
  Lookups lookups = common_lookups();
  lookups.push_back({{3, 50}, 6000, 90});  // a table from which the CPU prefetches
  check_on_lookups(stream, lookups, forward, /*can_be_exact=*/false);
}

DEVICE_TEST_CASE("EmbeddingBackward kernels keep their guarantees", "[conformance][embedding]") {
  Lookups lookups = common_lookups();
  add_tall_tables(lookups, max_table_rows);
  add_long_runs(lookups);
  add_narrow_dense(lookups, {});
  for (const int count : {1, 31, 256, 257}) {
    for (const int width : {5, 32}) lookups.push_back({{count}, 12, width, {}, Forms::dense});
  }
  check_on_lookups(stream, lookups, backward);
}

DEVICE_TEST_CASE("EmbeddingRenorm kernels keep their guarantees", "[conformance][embedding]") {
  Lookups lookups = common_lookups();
  add_tall_tables(lookups, 65'537);
  for (const int width : {5, 31, 32, 64, 65, 257, 2049, 4100}) lookups.push_back({{6}, 3, width});
  check_on_lookups(stream, lookups, renorm, /*can_be_exact=*/false);
}

DEVICE_TEST_CASE("EmbeddingBagForward kernels keep their guarantees", "[conformance][embedding]") {
  Lookups lookups = common_lookups();
  add_bags(lookups);
  lookups.push_back(with_bags({2, (64 * 64 * 64) + 65}, 1, BagMode::mean));
  for (const int width : {24, 90})
    lookups.push_back(with_bags({3, 1, 60, 0, 5, 70}, width, BagMode::sum));
  // More short bags than the CPU rounds to 16 bits at once.
  lookups.push_back(with_bags(Sizes(70, 1), 50, BagMode::mean));
  // Tables from which the CPU prefetches.
  for (const int width : {5, 90})
    lookups.push_back({{150}, 530'000 / width, width, {}, {}, {}, BagMode::mean});
  check_on_lookups(stream, lookups, bag_forward);
}

DEVICE_TEST_CASE("EmbeddingBagBackward kernels keep their guarantees", "[conformance][embedding]") {
  Lookups lookups = common_lookups();
  add_bags(lookups);
  lookups.push_back(with_runs({1, 63, 64, 0, 65, 128, 129}, 8));
  lookups.push_back(with_runs({4096, 4097}, 2));
  add_narrow_dense(lookups, BagMode::max);
  // Several rows' chains end within each bag.
  lookups.push_back(with_bags({700, 0, 1, 300, 64}, 9, BagMode::max));
  lookups.back().rows = 4;
  lookups.back().forms = Forms::overwritten;
  for (const int count : {300, 8500})
    lookups.push_back({{count}, max_table_rows, 2, Spread::zipf, Forms::sparse});
  check_on_lookups(stream, lookups, bag_backward);
}

}  // namespace
}  // namespace dlops::test
