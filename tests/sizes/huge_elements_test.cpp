// The ops that go element by element.

#include <algorithm>
#include <array>
#include <cmath>

#include "numerics/bits.hpp"
#include "numerics/random.hpp"
#include "sizes/huge.hpp"

namespace dlops::test {
namespace {

using enum DType;

/// The start, both sides of each boundary, and the end of a flat tensor.
std::vector<std::int64_t> far_places(const Stream& stream, std::int64_t size) {
  std::vector<std::int64_t> places{0, size - 1};
  for (std::int64_t edge = boundary(stream); edge < size; edge *= 2)
    places.insert(places.end(), {edge - 1, edge});
  return places;
}

float element_at(const Stream& stream, const TensorView& flat, std::int64_t place) {
  const Tensor wide{{1}, f32, stream};
  run(stream, Copy{flat.slice(0, place, place + 1), wide});
  return to_vector<float>(stream, wide).front();
}

/// Of the four that one call of the generator gives.
template <class Four>
auto draw_for(std::int64_t place, const Four& four) {
  return std::array{four.first, four.second, four.third, four.fourth}[place % 4];
}

/// The inverse of `numerics::mix`.
std::uint64_t unmix(std::uint64_t value) {
  value = (value ^ (value >> 31) ^ (value >> 62)) * 0x319642b2d24d8ec3;
  value = (value ^ (value >> 27) ^ (value >> 54)) * 0x96de1b173f119089;
  return value ^ (value >> 30) ^ (value >> 60);
}

HUGE_TEST_CASE("Checksum has a term for each place in a huge tensor") {
  using numerics::mix;
  const Tensor x = Tensor::zeros({(2 * boundary(stream)) + 1001}, bf16, stream);
  std::uint64_t before = unmix(checksum(stream, x));
  for (const std::int64_t place : far_places(stream, x.numel())) {
    run(stream, Fill{x.slice(0, place, place + 1), 1});
    const std::uint64_t after = unmix(checksum(stream, x));
    constexpr std::uint64_t bits_of_one = 0x3f80;
    INFO("at " << place);
    CHECK(after - before == mix(mix(place + 1) ^ bits_of_one) - mix(mix(place + 1)));
    before = after;
  }
}

template <class Op>
void check_huge_draws(const Stream& stream, Op op, double mean, float ceiling) {
  const Tensor out{{(2 * boundary(stream)) + 1001}, bf16, stream};
  op.out = out;
  run(stream, Fill{out, nan});
  run(stream, op);
  const auto distribution = numerics::distribution_of(op);
  const numerics::PhiloxKey key = numerics::derive_key(op.key, distribution.purpose);
  for (const std::int64_t place : far_places(stream, out.numel())) {
    const auto words = numerics::philox(numerics::philox_counter(place / 4, 0), key);
    INFO(Op::name << " at " << place);
    const float drawn = std::min(draw_for(place, distribution(words)), ceiling);
    CHECK(element_at(stream, out, place) == nearest(bf16, drawn));
  }
  const Tensor found{{}, f32, stream};
  run(stream, Sum{out, found, true});
  CHECK(std::abs(to_vector<float>(stream, found).front() - mean) < 0.01);
}

HUGE_TEST_CASE("FillUniform and FillNormal draw by the place in a huge tensor") {
  check_huge_draws(stream, FillUniform{.key = {.seed = 1}}, 0.5, 1 - 0x1p-8F);
  check_huge_draws(stream, FillNormal{.mean = 2, .key = {.seed = 2}}, 2, inf);
}

HUGE_TEST_CASE("Fill and Copy take huge tensors") {
  check_by_parts(stream, past(2 * boundary(stream), 1), [](Piece& piece) {
    piece.run(Fill{piece.output("filled", {along}, bf16), 3});
    const TensorView source = piece.normal({along}, bf16);
    piece.run(Copy{source, piece.output("copied", {along}, bf16)});
    piece.run(Copy{source, piece.output("converted", {along}, f16)});
  });
  check_by_parts(stream, past(boundary(stream), 33 * 8), [](Piece& piece) {
    const TensorView source = piece.normal({along, 33, 8}, f32);
    piece.run(Copy{source.transpose(0, 2), piece.output("turned", {8, 33, along}, f32)});
    piece.run(Copy{source.transpose(), piece.output("planes", {along, 8, 33}, f32)});
  });
}

HUGE_TEST_CASE("Dropout takes a huge batch, and a huge sample") {
  check_by_parts(stream, past(boundary(stream), 1030), [](Piece& piece) {
    piece.run(Dropout{.x = piece.normal({along, 1030}, f32),
                      .y = piece.output("y", {along, 1030}, f32),
                      .first_sample = piece.first()});
  });

  MemoryPool::of(stream.device()).trim();
  const Tensor x{{(2 * boundary(stream)) + 1024}, f32, stream};
  run(stream, Fill{x, 1});
  const TensorView sample = x.reshape({1, x.numel()});
  run(stream, Dropout{sample, sample, 0.5});
  const numerics::PhiloxKey key = numerics::derive_key({}, numerics::Purpose::dropout);
  for (const std::int64_t end : {boundary(stream) + 16, x.numel()}) {
    std::vector<float> wanted;
    for (std::int64_t place = end - 32; place < end; ++place) {
      const auto words = numerics::philox(numerics::philox_counter(place / 4, 0), key);
      wanted.push_back(draw_for(place, words) >> 31 == 0 ? 0.0F : 2.0F);
    }
    CHECK(to_vector<float>(stream, x.slice(0, end - 32, end)) == wanted);
  }
}

HUGE_TEST_CASE("The activations take huge tensors") {
  check_by_parts(stream, past(2 * boundary(stream), 1), [](Piece& piece) {
    const TensorView x = piece.normal({along}, bf16);
    const TensorView y = piece.output("y", {along}, bf16);
    piece.run(ActivationForward{x, y, Activation::gelu});
    piece.run(
        ActivationBackward{x, {}, y, piece.output("grad_x", {along}, bf16), Activation::gelu});
  });
  check_by_parts(stream, past(boundary(stream), 1030), [](Piece& piece) {
    const TensorView padded = piece.normal({along, 1033}, f32);
    piece.run(ActivationForward{padded.slice(1, 0, 1030), piece.output("y", {along, 1030}, f32),
                                Activation::tanh});
  });
}

HUGE_TEST_CASE("Sgd updates a huge tensor, and finds an infinity at its end") {
  check_by_parts(stream, past(boundary(stream), 1), [](Piece& piece) {
    const TensorView gradient = piece.normal({along}, f32);
    const SgdParameter parameter{piece.result("weight", piece.normal({along}, f32)), gradient,
                                 piece.result("momentum_buffer", piece.normal({along}, f32))};
    const Sgd op{.parameters = {&parameter, 1},
                 .learning_rate = 0.5,
                 .momentum = 0.9,
                 .skip_nonfinite = true,
                 .skipped = piece.filled({}, i32, 5)};
    piece.run(op);
    CHECK(to_vector<std::int32_t>(piece.stream(), op.skipped).front() == 0);
    piece.run(Fill{last(gradient, 1), inf});
    piece.run(op);
    CHECK(to_vector<std::int32_t>(piece.stream(), op.skipped).front() == 1);
  });
}

HUGE_TEST_CASE("AdamW and Adagrad update huge tensors") {
  check_by_parts(stream, past(boundary(stream), 1), [](Piece& piece) {
    const AdamWParameter parameter{
        .weight = piece.output("weight", {along}, bf16),
        .gradient = piece.normal({along}, bf16),
        .exp_avg = piece.result("exp_avg", piece.normal({along}, f32)),
        .exp_avg_sq = piece.result("exp_avg_sq", piece.uniform({along}, f32)),
        .master_weight = piece.result("master_weight", piece.normal({along}, f32))};
    piece.run(AdamW{{&parameter, 1}, piece.filled({}, i64, 3)});
  });
  check_by_parts(stream, past(boundary(stream), 1), [](Piece& piece) {
    const AdagradParameter parameter{piece.result("weight", piece.normal({along}, f32)),
                                     piece.normal({along}, f32),
                                     piece.result("sum", piece.uniform({along}, f32))};
    piece.run(Adagrad{{&parameter, 1}});
  });
}

HUGE_TEST_CASE("ClipGradNorm measures and scales a huge tensor") {
  for (const DType dtype : {f32, bf16}) {
    check_by_parts(stream, past(boundary(stream), 1), [&](Piece& piece) {
      const TensorView gradient = piece.result("gradient", piece.coins({along}, dtype));
      piece.run(ClipGradNorm{{&gradient, 1}, inf, piece.total("norm", {}, 1e-6), Norm::l1});
      // Every part has the whole's maximum, and so its factor.
      piece.run(ClipGradNorm{.gradients = {&gradient, 1}, .norm_type = Norm::max});
    });
  }
}

}  // namespace
}  // namespace dlops::test
