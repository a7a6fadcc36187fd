#include "conformance/case.hpp"

#include <algorithm>
#include <limits>

namespace dlops::test {
namespace {

void make_constant_along(Array& array, int axis) {
  const std::int64_t stride = Layout{array.shape()}.stride(axis);
  for (std::int64_t i = 0; i < array.size(); ++i) {
    if (i / stride % array.shape()[axis] > 0) array.set(i, array[i - stride]);
  }
}

}  // namespace

Builder::Builder(Stage& stage, std::uint64_t seed, Numbers numbers)
    : stage_(stage), rng_(seed), numbers_(numbers), has_nonfinite_(rng_.one_in(2)) {}

Array Builder::values(const Dims& shape, double low, double high) {
  if (numbers_ == Numbers::real) return uniform(rng_, shape, low, high);
  if (numbers_ == Numbers::integers) return whole_numbers(rng_, shape, -3, 3);

  // The scales saturate exp, make products denormal, straddle flush, and are denormal.
  double scale = rng_.pick({1.0, 1.0, 1.0, 32.0, 0x1p-66, 0x1p-119, 0x1p-130});
  // In f16 those would all be 0. These reach its subnormals, and overflow in products.
  if (stage_.precision().dtype == DType::f16 && scale < 1)
    scale = rng_.pick({0x1p-13, 0x1p-20, 300.0});
  Array array = uniform(rng_, shape, low * scale, high * scale);
  const std::int64_t zero_odds = rng_.pick({1, 4, 16, 16, 16, 16});
  for (std::int64_t i = 0; i < array.size(); ++i) {
    if (rng_.one_in(zero_odds)) array.set(i, rng_.pick({0.0, -0.0}));
  }
  if (has_nonfinite_ && array.size() > 0 && rng_.one_in(2)) {
    const std::int64_t index = rng_.between(0, array.size() - 1);
    array.set(index, rng_.pick({inf, -inf, nan, 3e38, -1e20}));
  }
  return array;
}

ConstTensorView Builder::input(const std::string& name, const Dims& shape, double low,
                               double high) {
  Array array = values(shape, low, high);
  if (may_broadcast_ && shape.size() > 0 && array.size() < small_cost && rng_.one_in(8)) {
    may_broadcast_ = false;
    make_constant_along(array, static_cast<int>(rng_.between(0, shape.size() - 1)));
  }
  return stage_.input(name, array);
}

TensorView Builder::update(const std::string& name, const Dims& shape, double low, double high) {
  return stage_.update(name, values(shape, low, high));
}

Gradient Builder::gradient(const std::string& name, const Dims& shape) {
  return rng_.one_in(3) ? accumulate(update(name, shape)) : Gradient{stage_.output(name, shape)};
}

Gradient Builder::optional_gradient(const std::string& name, const Dims& shape) {
  return rng_.one_in(4) ? Gradient{} : gradient(name, shape);
}

Dims Builder::one_element() { return rng_.one_in(2) ? Dims{} : Dims{1}; }

bool Builder::flag(const char* name, int one_in) { return note(name, rng_.one_in(one_in)); }

double Builder::choose(const char* name, std::vector<double> exact_choices,
                       std::initializer_list<double> others) {
  if (!exact()) exact_choices.insert(exact_choices.end(), others);
  return note(name, exact_choices[rng_.bits() % exact_choices.size()]);
}

Scalar Builder::scalar(const char* name, double value) {
  if (!rng_.one_in(3)) return value;
  const DType dtype = rng_.pick({DType::f32, DType::f64});
  return stage_.input(always_f32 + name, filled(one_element(), value, dtype));
}

Counter Builder::counter(const char* name, std::int64_t value) {
  note(name, value);
  if (!rng_.one_in(3)) return value;
  const bool narrow = value <= std::numeric_limits<std::int32_t>::max() && rng_.one_in(2);
  return stage_.input(
      name, filled(one_element(), static_cast<double>(value), narrow ? DType::i32 : DType::i64));
}

Scalar Builder::loss_scale() { return scalar("loss_scale", choose("loss_scale", {1, 1, 4}, {30})); }

RandomKey Builder::key() {
  return {.seed = rng_.bits(),
          .call = counter("call", rng_.pick<std::int64_t>({0, 1, 977, 0x12'3456'789A})),
          .layer = rng_.pick<std::uint32_t>({0, 3, 0xFFFF'FFFF})};
}

void Cases::add(std::int64_t cost, const Build& build) {
  const auto add_with = [&](Numbers numbers) {
    cases_.push_back({.build = build, .seed = cases_.size(), .numbers = numbers, .cost = cost});
  };
  add_with(Numbers::real);
  if (can_be_exact_) add_with(Numbers::integers);
  if (cost <= small_cost) add_with(Numbers::extreme);
}

void Cases::add_essential(std::int64_t cost, const Build& build) {
  cases_.push_back({.build = build,
                    .seed = cases_.size(),
                    .numbers = Numbers::real,
                    .cost = cost,
                    .essential = true});
}

void Cases::add_huge(std::int64_t cost, Numbers numbers, double error, const Build& build) {
  cases_.push_back({build, cases_.size(), numbers, cost, true, error});
}

Cases Cases::with_narrow_twins(bool has_products) const {
  constexpr std::int64_t most_replayed = 4 * small_cost;  // the contract's replay is slow
  Cases all = *this;
  for (Case twin : cases_) {
    Rng rng{twin.seed};
    if (twin.huge || !(twin.essential || rng.one_in(2))) continue;
    const bool replays = has_products && twin.cost <= most_replayed && rng.one_in(2);
    twin.precision = {.dtype = rng.pick({DType::f16, DType::bf16}),
                      .math = replays ? Math::hopper : Math::ieee,
                      .mixture = rng.one_in(2) ? rng.bits() : 0};
    all.cases_.push_back(twin);
  }
  return all;
}

std::vector<std::int64_t> around_powers_of_two(std::int64_t lowest, std::int64_t highest) {
  std::vector<std::int64_t> sizes;
  for (std::int64_t power = lowest; power <= highest; power *= 2) {
    sizes.insert(sizes.end(), {power - 1, power, power + 1});
  }
  return sizes;
}

std::vector<std::int64_t> sum_lengths() {
  std::vector<std::int64_t> lengths = around_powers_of_two(4, 8192);
  lengths.insert(lengths.end(), {1, 2, 100, 1000, 12289, 40003, 70001});
  return lengths;
}

Dims random_shape(Rng& rng, std::int64_t rank, std::int64_t most) {
  Dims shape;
  for (std::int64_t axes_left = rank; axes_left > 0; --axes_left) {
    const std::int64_t limit = axes_left == 1 ? most : rng.pick({1, 3, 6, 20});
    const std::int64_t size = rng.between(1, std::min(limit, most));
    most /= size;
    shape.push_back(size);
  }
  if (rank > 0 && rng.one_in(12)) shape[static_cast<int>(rng.between(0, rank - 1))] = 0;
  return shape;
}

std::vector<Dims> elementwise_shapes(int lowest_rank) {
  std::vector<Dims> shapes{{0, 3}, {3, 0}, {301, 700}};
  Rng rng{1};
  for (const std::int64_t length : sum_lengths()) {
    shapes.push_back(lowest_rank <= 1 ? Dims{length} : Dims{1, length});
  }
  for (int round = 0; round < 5; ++round) {
    for (int rank = lowest_rank; rank <= max_rank; ++rank) {
      shapes.push_back(random_shape(rng, rank, rng.pick({50, 3000})));
    }
  }
  return shapes;
}

std::vector<Dims> few_elementwise_shapes() {
  std::vector<Dims> shapes{{0, 3}, {3, 0}, {1024}, {2047}, {2048}, {2049}, {61, 300}};
  Rng rng{2};
  for (int round = 0; round < 3; ++round) {
    for (int rank = 0; rank <= max_rank; ++rank)
      shapes.push_back(random_shape(rng, rank, rng.pick({50, 1500})));
  }
  return shapes;
}

}  // namespace dlops::test
