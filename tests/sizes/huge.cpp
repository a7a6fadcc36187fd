#include "sizes/huge.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "support/settings.hpp"

namespace dlops::test {

struct Piece::Results {
  struct Total {
    std::vector<float> values;
    double tolerance;
  };

  std::map<std::string, std::vector<std::uint64_t>> checksums;  ///< of each part
  std::map<std::string, Total> totals;
  std::int64_t most_elements = 0;
};

namespace {

constexpr std::size_t most_huge_bytes = 60'000'000'000;

Piece::Results results_of(Device device, const std::vector<Piece::Part>& parts,
                          const std::function<void(Piece&)>& problem) {
  Piece piece{device, parts};
  problem(piece);
  return piece.results();
}

float tree_of_parts(std::vector<float> terms) {
  terms.resize(std::bit_ceil(terms.size()));
  for (std::size_t count = terms.size() / 2; count > 0; count /= 2) {
    for (std::size_t i = 0; i < count; ++i) terms[i] = terms[2 * i] + terms[(2 * i) + 1];
  }
  return terms[0];
}

void check_total(const std::string& name, const Piece::Results::Total& whole,
                 const std::vector<Piece::Results>& parts) {
  std::vector<float> sums(whole.values.size());
  for (std::size_t i = 0; i < sums.size(); ++i) {
    std::vector<float> terms;
    for (const Piece::Results& part : parts) terms.push_back(part.totals.at(name).values[i]);
    sums[i] = tree_of_parts(terms);
  }
  const double largest =
      std::abs(std::ranges::max(sums, {}, [](float sum) { return std::abs(sum); }));
  std::size_t at = 0;
  while (at + 1 < sums.size() && std::abs(whole.values[at] - sums[at]) <= whole.tolerance * largest)
    ++at;
  INFO(name << "[" << at << "] is " << whole.values[at] << ", and by parts " << sums[at]);
  CHECK(largest > 0);
  CHECK(std::abs(whole.values[at] - sums[at]) <= whole.tolerance * largest);
}

}  // namespace

std::int64_t boundary(const Stream& stream) {
  return std::int64_t{1} << (stream.device() == Device::cpu() ? 17 : 31);
}

void run_huge(const Stream& stream, void (*test)(const Stream&)) {
  const MemoryPool pool = MemoryPool::of(stream.device());
  if (light_pass() || pool.stats().cap < most_huge_bytes) {
    // CTest looks for these words, since Catch2 v2 cannot skip a test.
    WARN("Huge test skipped: " << (light_pass() ? "this is the light pass" : "it needs 60 GB"));
    SUCCEED();
    return;
  }
  const ScopedPolicy policy{Policy::Safe};
  const ScopedMath math{Math::native};
  pool.trim();
  const AtScopeExit give_back{[&] { pool.trim(); }};
  test(Stream{stream.device()});
}

Cut past(std::int64_t elements, std::int64_t width) {
  const auto part =
      static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>((elements + width - 1) / width)) / 4;
  return {(4 * part) + (part / 8) + 3, part};
}

Piece::Piece(Device device, std::vector<Part> parts) : stream_(device), parts_(std::move(parts)) {}

std::int64_t Piece::size() const { return parts_.back().first + parts_.back().size - first(); }

TensorView Piece::slice_of(const Held& held, const Part& part) const {
  return held.tensor.slice(held.long_axis, part.first - first(), part.first - first() + part.size);
}

TensorView Piece::make(Dims shape, DType dtype, const Filler& fill) {
  int long_axis = -1;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == along) shape[long_axis = axis] = size();
  }
  const Held& held = held_.emplace_back(Held{{shape, dtype, stream_}, long_axis});
  const std::uint64_t seed = held_.size();
  if (long_axis < 0) {
    fill(held.tensor, parts_.front(), {.seed = seed});
  } else {
    for (const Part& part : parts_) fill(slice_of(held, part), part, {seed, part.first});
  }
  return held.tensor;
}

TensorView Piece::filled(const Dims& shape, DType dtype, double value) {
  return make(shape, dtype, [&](const TensorView& view, const Part&, const RandomKey&) {
    run(Fill{view, value});
  });
}

TensorView Piece::normal(const Dims& shape, DType dtype, double stddev) {
  return make(shape, dtype, [&](const TensorView& view, const Part&, const RandomKey& key) {
    run(FillNormal{view, 0, stddev, key});
  });
}

TensorView Piece::uniform(const Dims& shape, DType dtype) {
  return make(shape, dtype, [&](const TensorView& view, const Part&, const RandomKey& key) {
    run(FillUniform{.out = view, .key = key});
  });
}

TensorView Piece::coins(const Dims& shape, DType dtype, int value) {
  return make(shape, dtype, [&](const TensorView& view, const Part&, const RandomKey& key) {
    run(Fill{view, 1});
    run(Dropout{view, view, 1 - (1.0 / value), key});
  });
}

// The 2^24 smallest floats are evenly spaced, and their bits count them.
void Piece::draw_integers(const TensorView& view, std::int64_t low, std::int64_t high,
                          const RandomKey& key) const {
  REQUIRE(high <= 1 << 24);
  const auto with_bits = [](std::int64_t bits) { return static_cast<double>(bits) * 0x1p-149; };
  run(FillUniform{
      {view.data(), DType::f32, view, view.device()}, with_bits(low), with_bits(high), key});
}

TensorView Piece::integers(const Dims& shape, std::int64_t low, std::int64_t high) {
  return make(shape, DType::i32, [&](const TensorView& view, const Part&, const RandomKey& key) {
    draw_integers(view, low, high, key);
  });
}

TensorView Piece::nearby_ids(const Dims& shape) {
  return make(shape, DType::i32,
              [&](const TensorView& view, const Part& part, const RandomKey& key) {
                draw_integers(view, part.first - first(), part.first - first() + part.size, key);
              });
}

TensorView Piece::counting(std::int32_t step) {
  return make({along}, DType::i32, [&](const TensorView& view, const Part& part, const RandomKey&) {
    std::vector<std::int32_t> values(part.size);
    auto next = static_cast<std::int32_t>((part.first - first() - 1) * step);
    for (std::int32_t& value : values) value = next += step;
    upload(stream_, ConstTensorView{values.data(), view.shape()}, view);
  });
}

TensorView Piece::result(const std::string& name, const TensorView& tensor) {
  for (Held& held : held_) {
    if (held.tensor.data() == tensor.data()) held.name = name;
  }
  return tensor;
}

TensorView Piece::output(const std::string& name, const Dims& shape, DType dtype) {
  return result(name, filled(shape, dtype, is_whole() ? 7 : 9));
}

TensorView Piece::total(const std::string& name, const Dims& shape, double tolerance) {
  const TensorView view = output(name, shape, DType::f32);
  held_.back().tolerance = tolerance;
  return view;
}

void Piece::run(const AnyOp& op, const RunOptions& options) const { run_any(stream_, op, options); }

Piece::Results Piece::results() const {
  Results results;
  for (const Held& held : held_) {
    results.most_elements = std::max(results.most_elements, held.tensor.numel());
    if (held.name.empty()) continue;
    if (held.long_axis < 0) {
      results.totals[held.name] = {to_vector<float>(stream_, held.tensor), held.tolerance};
      continue;
    }
    for (const Part& part : parts_)
      results.checksums[held.name].push_back(checksum(stream_, slice_of(held, part)));
  }
  return results;
}

void check_by_parts(const Stream& stream, Cut cut, const std::function<void(Piece&)>& problem) {
  std::vector<Piece::Part> parts;
  for (std::int64_t first = 0; first < cut.size; first += cut.part)
    parts.push_back({first, std::min(cut.part, cut.size - first)});
  const MemoryPool pool = MemoryPool::of(stream.device());
  pool.trim();
  const Piece::Results whole = results_of(stream.device(), parts, problem);
  CHECK(whole.most_elements > boundary(stream));
  CHECK(whole.checksums.size() + whole.totals.size() > 0);
  pool.trim();

  std::vector<Piece::Results> by_parts;
  for (const Piece::Part& part : parts) {
    by_parts.push_back(results_of(stream.device(), {part}, problem));
    for (const auto& [name, checksums] : whole.checksums) {
      INFO(name << ", from " << part.first << " of " << cut.size);
      CHECK(checksums[by_parts.size() - 1] == by_parts.back().checksums.at(name).front());
    }
  }
  for (const auto& [name, total] : whole.totals) check_total(name, total, by_parts);
}

}  // namespace dlops::test
