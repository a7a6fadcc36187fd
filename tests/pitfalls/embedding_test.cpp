// Inputs on which other libraries' embeddings have gone wrong, and what the bits must not depend
// on.

#include <sys/mman.h>

#include <cmath>

#include "support/any_op.hpp"
#include "support/catch.hpp"
#include "support/ids.hpp"
#include "support/settings.hpp"
#include "support/stage.hpp"

namespace dlops::test {
namespace {

using enum DType;

constexpr std::array policies{Policy::Safe, Policy::Fast};

bool at_full_size(const Stream& stream) {
  return stream.device() != Device::cpu() && !light_pass();
}

/// How often each row is named, as [rows, 1].
Array counts_of(const Array& ids, std::int64_t rows) {
  Array counts{{rows, 1}};
  for (std::int64_t i = 0; i < ids.size(); ++i) {
    const auto row = static_cast<std::int64_t>(ids[i]);
    counts.set(row, counts[row] + 1);
  }
  return counts;
}

DEVICE_TEST_CASE("The gradient of a sum counts each row's ids, round after round", "[embedding]") {
  const bool full = at_full_size(stream);
  const Dims table = full ? Dims{50'000, 300} : Dims{500, 12};
  const std::int64_t count = full ? 163'840 : 1640;
  const std::int64_t rounds = full ? 3000 : 2;
  Rng rng{1};
  const Array ids = whole_numbers(rng, {count}, 0, table[0] - 1, i64);
  Stage stage{stream};
  const ConstTensorView counts = stage.input("counts", counts_of(ids, table[0]));
  const Tensor wanted{table, f32, stream};
  const Tensor gradient{table, f32, stream};
  const Tensor ones{{count, table[1]}, f32, stream};
  run(stream, Copy{{counts.data<float>(), table, {1, 0}, stream.device()}, wanted});
  run(stream, Fill{ones, 1});
  const EmbeddingBackward op{stage.input("ids", ids), ones, gradient.view()};
  const TensorView errors = stage.output("error of each round", {rounds});
  for (std::int64_t round = 0; round < rounds; ++round) {
    run(stream, Fill{gradient, nan});
    run(stream, op, {.policy = policies[round % 2]});
    run(stream, MseLoss{.input = gradient,
                        .target = wanted,
                        .loss = errors.slice(0, round, round + 1),
                        .reduction = Reduction::sum});
  }
  CHECK(difference(downloaded(stream, errors), Array{{rounds}}) == "");
}

DEVICE_TEST_CASE("Padding gets no gradient, however many ids there are", "[embedding]") {
  for (const Policy policy : policies) {
    for (const std::int64_t count : {1, 256, 257, 768, 769}) {
      INFO(to_string(policy) << ", " << count << " ids");
      Stage stage{stream};
      run(stream,
          EmbeddingBackward{.ids = stage.input("ids", Array{{count}, i64}),
                            .grad_y = stage.input("grad_y", filled({count, 8}, 1)),
                            .grad_weight = stage.output("grad_weight", {10, 8}),
                            .padding_idx = 0},
          {.policy = policy});
      CHECK(difference(stage.collect()[0].values, Array{{10, 8}}) == "");
    }
  }
}

DEVICE_TEST_CASE("A row is rescaled once, however often it is named", "[embedding]") {
  Array ids{{4000}, i64};
  for (int i = 1; i < 4000; i += 2) ids.set(i, 1);
  Stage stage{stream};
  const TensorView weight = stage.update("weight", filled({2, 64}, 2));
  run(stream, EmbeddingRenorm{.ids = stage.input("ids", ids), .weight = weight, .max_norm = 1.0});
  CHECK(difference(stage.collect()[0].values, filled({2, 64}, 0.125)) == "");
}

DEVICE_TEST_CASE("The mean of an empty bag is zero, and leaves the others alone", "[embedding]") {
  Stage stage{stream};
  const EmbeddingBagForward op{
      .ids = stage.input("ids", array_of({5}, {0, 1, 2, 3, 4}, i64)),
      .offsets = stage.input("offsets", array_of({6}, {0, 1, 1, 3, 3, 5}, i64)),
      .weight = stage.input("weight", array_of({5, 1}, {1, 2, 4, 8, 16})),
      .y = stage.output("y", {6, 1})};
  run(stream, op);
  run(stream,
      EmbeddingBagBackward{op.ids, op.offsets,
                           stage.input("grad_y", array_of({6, 1}, {1, nan, 4, nan, 6, nan})),
                           stage.output("grad_weight", {5, 1})});
  const Results results = stage.collect();
  CHECK(difference(results[0].values, array_of({6, 1}, {1, 0, 3, 0, 12, 0})) == "");
  CHECK(difference(results[1].values, array_of({5, 1}, {1, 2, 2, 3, 3})) == "");
}

DEVICE_TEST_CASE("A bag's maximum is its first NaN, or else the first of its largest",
                 "[embedding]") {
  // The columns: a tie, zeros of both signs, two NaNs, and nothing but -inf. Row 3 is padding.
  const Array weight = array_of({4, 4}, {1, -1, inf, -inf,    //
                                         2, -0.0, nan, -inf,  //
                                         2, 0.0, nan, -inf,   //
                                         nan, nan, nan, nan});
  for (const std::int64_t gap : {1, 70, 1400}) {
    INFO("gap " << gap);
    Array ids = filled({1, 4 * gap}, 3, i32);
    for (std::int64_t i = gap; i < 4 * gap; ++i) {
      const std::int64_t row = (i / gap) - 1;
      ids.set(i, static_cast<double>(row));
    }
    Stage stage{stream};
    run(stream, EmbeddingBagForward{.ids = stage.input("ids", ids),
                                    .weight = stage.input("weight", weight),
                                    .y = stage.output("y", {1, 4}),
                                    .mode = BagMode::max,
                                    .padding_idx = 3,
                                    .max_positions = stage.output("positions", {1, 4}, i32)});
    const Results results = stage.collect();
    const auto first = static_cast<double>(gap);
    CHECK(difference(results[0].values, array_of({1, 4}, {2, -0.0, nan, -inf})) == "");
    CHECK(difference(results[1].values,
                     array_of({1, 4}, {2 * first, 2 * first, 2 * first, first}, i32)) == "");
  }
}

DEVICE_TEST_CASE("Many small gradients add up at full precision", "[embedding]") {
  const std::int64_t count = light_pass() ? 1000 : 100'000;
  Rng rng{2};
  const Array ids = whole_numbers(rng, {count}, 0, 7, i32);
  const Array counts = counts_of(ids, 8);
  Stage stage{stream};
  const EmbeddingBackward op{stage.input("ids", ids),
                             stage.input("grad_y", filled({count, 1}, 0.01)),
                             stage.output("grad_weight", {8, 1})};
  for (const Policy policy : policies) {
    run(stream, op, {.policy = policy});
    const Array gradient = downloaded(stream, op.grad_weight);
    for (int row = 0; row < 8; ++row)
      CHECK(std::abs((gradient[row] / (0.01 * counts[row])) - 1) < 3e-6);
  }
}

const Dims large_table{262'144, 8960};

/// Reads and writes a row that lies past 2^31 elements, and touches no other.
void check_far_row(const Stream& stream, const TensorView& weight) {
  const Dims shape{1, weight.size(1)};
  const TensorView row = weight.slice(0, 255'999, 256'000);
  Stage stage{stream};
  const ConstTensorView ids = stage.input("ids", filled({1}, 255'999, i32));
  const TensorView y = stage.output("y", shape);
  const auto holds = [&](const TensorView& view, double value) {
    return difference(downloaded(stream, view), filled(shape, value)).empty();
  };
  run(stream, Fill{row, 3});
  run(stream, EmbeddingForward{ids, weight, y});
  CHECK(holds(y, 3));
  run(stream, EmbeddingBackward{.ids = ids, .grad_y = y, .update = {weight, RowSgd{3.0}}});
  CHECK(holds(row, -6));
  run(stream, EmbeddingBagForward{.ids = ids.reshape({1, 1}), .weight = weight, .y = y});
  CHECK(holds(y, -6));
  run(stream, EmbeddingRenorm{ids, weight, 3.0, inf});
  CHECK(holds(row, -3));
  run(stream, EmbeddingBackward{ids, y, accumulate(weight)});
  CHECK(holds(row, -9));
  if (!at_full_size(stream)) return;
  const TensorView last = weight.slice(0, weight.size(0) - 1, weight.size(0));
  run(stream, Fill{last, 1});
  run(stream, EmbeddingBackward{ids, y, weight});
  CHECK(holds(row, -6));
  CHECK(holds(last, 0));
}

TEST_CASE("The embedding ops reach past 2^31 elements (CPU)", "[embedding][cpu]") {
  // Only the pages that are touched take memory.
  const std::size_t bytes = Layout{large_table}.numel() * sizeof(float);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(memory != MAP_FAILED);
  const AtScopeExit release{[&] { munmap(memory, bytes); }};
  check_far_row(Stream{}, {static_cast<float*>(memory), large_table});
}

TEST_CASE("The embedding ops reach past 2^31 elements (GPU)", "[embedding][gpu][large]") {
  const Stream stream{gpu()};
  const Tensor weight{large_table, f32, stream};
  check_far_row(stream, weight);
}

DEVICE_TEST_CASE("A bag is the same alone and in any batch", "[embedding]") {
  constexpr std::int64_t count = 3000;
  Rng rng{3};
  Stage stage{stream};
  const Array starts = growing_bags(20, count);
  const ConstTensorView offsets = stage.input("offsets", starts);
  const ConstTensorView ids = stage.input("ids", zipf_ids(rng, {count}, 100));
  const ConstTensorView factors = stage.input("factors", uniform(rng, {count}));
  const ConstTensorView weight = stage.input("weight", uniform(rng, {100, 20}));
  const auto pooled = [&](BagMode mode, std::int64_t begin, std::int64_t end,
                          const ConstTensorView& bags) {
    EmbeddingBagForward op{ids.slice(0, begin, end), bags, weight,
                           stage.output("y", {bags.numel(), 20}), mode};
    if (mode == BagMode::sum) op.per_sample_weights = factors.slice(0, begin, end);
    run(stream, op, safe);
    return op.y;
  };
  for (const BagMode mode : bag_modes) {
    const TensorView batch = pooled(mode, 0, count, offsets);
    for (const int bag : {1, 5, 18}) {
      INFO("mode " << static_cast<int>(mode) << ", bag " << bag);
      const TensorView alone =
          pooled(mode, static_cast<std::int64_t>(starts[bag]),
                 static_cast<std::int64_t>(starts[bag + 1]), offsets.slice(0, 0, 1));
      CHECK(difference(downloaded(stream, alone),
                       downloaded(stream, batch.slice(0, bag, bag + 1))) == "");
    }
  }
}

/// Checksums of what each op writes in a step of training, on more data than the contract can take.
std::vector<std::uint64_t> training_checksums(const Stream& stream, const Array& host_ids,
                                              const Dims& table) {
  const std::int64_t count = host_ids.size();
  const std::int64_t width = table[1];
  const Dims pooled{count / 50, width};
  Stage stage{stream};
  const ConstTensorView ids = stage.input("ids", host_ids);
  const ConstTensorView offsets = stage.input("offsets", growing_bags(pooled[0], count));
  const Tensor weight{table, f32, stream};
  const Tensor gradient{table, f32, stream};
  const Tensor squares = Tensor::zeros(table, f32, stream);
  const Tensor y{{count, width}, f32, stream};
  const Tensor bag_y{pooled, f32, stream};
  const Tensor positions{pooled, i32, stream};
  const RowUpdate update{
      .weight = weight, .optimizer = RowAdagrad{squares}, .skip_nonfinite = true};
  std::vector<std::uint64_t> checksums;
  const auto record = [&](const AnyOp& op, const TensorView& written) {
    run_any(stream, op, safe);
    checksums.push_back(checksum(stream, written));
  };
  run(stream, FillUniform{.out = weight, .low = -1}, safe);
  record(EmbeddingRenorm{ids, weight, std::sqrt(static_cast<double>(width) / 3)}, weight);
  record(EmbeddingForward{ids, weight, y}, y);
  run(stream, FillUniform{.out = y, .low = -1, .key = {.seed = 1}}, safe);
  record(EmbeddingBackward{ids, y, gradient.view()}, gradient);
  record(EmbeddingBackward{.ids = ids, .grad_y = y, .update = update}, weight);
  for (const BagMode mode : {BagMode::mean, BagMode::max}) {
    const TensorView where = mode == BagMode::max ? positions.view() : TensorView{};
    record(EmbeddingBagForward{.ids = ids,
                               .offsets = offsets,
                               .weight = weight,
                               .y = bag_y,
                               .mode = mode,
                               .max_positions = where},
           bag_y);
    record(EmbeddingBagBackward{.ids = ids,
                                .offsets = offsets,
                                .grad_y = bag_y,
                                .grad_weight = gradient.view(),
                                .mode = mode,
                                .max_positions = where},
           gradient);
  }
  return checksums;
}

TEST_CASE("An output too large for the cache holds its rows, aligned or not", "[embedding][cpu]") {
  constexpr std::int64_t count = 2800;
  constexpr std::int64_t width = 768;
  Rng rng{5};
  const Stream stream = with_threads(Stream{}, 1);
  const Array ids = zipf_ids(rng, {count}, 50);
  const Array weight = uniform(rng, {50, width});
  const Tensor wanted{{count, width}, f32, stream};
  for (std::int64_t i = 0; i < count; ++i) {
    const auto row = static_cast<std::int64_t>(ids[i]);
    run(stream, Copy{weight.view().slice(0, row, row + 1), wanted.view().slice(0, i, i + 1)});
  }
  const Tensor padded{{count, width + 4}, f32, stream};
  const TensorView y = padded.view().slice(1, 0, width);
  for (const std::string& target : targets_for(stream)) {
    INFO(target);
    const auto scope = scoped_cpu_target(target);
    run(stream, Fill{y, nan});
    run(stream, EmbeddingForward{ids.view(), weight.view(), y});
    CHECK(checksum(stream, y) == checksum(stream, wanted));
  }
}

TEST_CASE("Threads that split a long sum's columns give the bits of one", "[embedding][cpu]") {
  for (const Dims& size : {Dims{500, 2100}, Dims{4200, 150}, Dims{9000, 130}}) {
    INFO("ids and width " << to_string(size));
    Array ids = filled({size[0]}, 1, i32);
    ids.set(7, 2);
    const Dims table{3, size[1]};
    CHECK(training_checksums(with_threads(Stream{}, 7), ids, table) ==
          training_checksums(with_threads(Stream{}, 1), ids, table));
  }
}

DEVICE_TEST_CASE("Large lookups give the bits of one CPU thread", "[embedding]") {
  struct Size {
    std::int64_t ids;
    Dims table;
  };
  std::vector<Size> sizes{{light_pass() ? 500 : 30'000, {light_pass() ? 30 : 3000, 36}}};
  if (at_full_size(stream)) {
    sizes.insert(sizes.end(), {{10'000, {2000, 768}},
                               {262'144, {256, 32}},
                               {1000, {300, 4100}},
                               {1'100'000, {300'000, 4}}});
  }
  Rng rng{4};
  for (const auto& [count, table] : sizes) {
    const Array ids = zipf_ids(rng, {count}, table[0]);
    const auto wanted = training_checksums(with_threads(Stream{}, 1), ids, table);
    for (const std::string& target : targets_for(stream)) {
      INFO(count << " ids, table " << to_string(table) << ", " << target);
      const auto scope = scoped_cpu_target(target);
      CHECK(training_checksums(with_threads(stream, 6), ids, table) == wanted);
    }
  }
}

}  // namespace
}  // namespace dlops::test
