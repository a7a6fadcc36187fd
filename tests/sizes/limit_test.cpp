// The limits of docs/using.md at their very edges. Those of tables are in core/.

#include "support/errors.hpp"
#include "support/phantoms.hpp"

namespace dlops::test {
namespace {

constexpr std::int64_t two_to(int power) { return std::int64_t{1} << power; }

DEVICE_TEST_CASE("A tensor that is too large is refused, with its size", "[sizes][out-of-memory]") {
  const Dims overflowing{two_to(32), two_to(32), two_to(1)};
  check_throws({to_string(overflowing), "2^48"}, [&] { Tensor(overflowing, DType::f32, stream); });
  check_throws({"2^48"}, [&] { Tensor({0, two_to(62), 4}, DType::f32, stream); });
  check_throws({"2^48"}, [&] { Tensor::pinned(overflowing, DType::f32, stream.device()); });
  const std::string bytes = std::to_string(8 * max_elements);
  check_throws<OutOfMemory>({bytes}, [&] { Tensor::zeros({max_elements}, DType::f64, stream); });
  check_throws<OutOfMemory>({bytes},
                            [&] { Tensor::pinned({max_elements}, DType::f64, stream.device()); });
}

TEST_CASE("Strides may reach 2^48 elements, in either direction", "[sizes][cpu]") {
  const Layout widest{{2, 2}, {two_to(47), -two_to(47)}};
  CHECK(widest.highest_offset() - widest.lowest_offset() == max_elements);
  check_throws({"[2, 2]", "strides", "2^48"},
               [] { Layout({2, 2}, {two_to(47), -two_to(47) - 1}); });
}

DEVICE_TEST_CASE("Dropout takes sizes up to its limits, and no more", "[sizes]") {
  Phantoms view{stream};
  const auto dropout = [&](const Dims& shape) {
    return Dropout{.x = view(shape), .y = view(shape), .axes = DropoutAxes::sample_step};
  };
  CHECK(supports(stream, dropout({1, 1, two_to(34)})));
  CHECK(supports(stream, dropout({1, two_to(32), 1})));
  const Stage stage{stream};
  check_invalid(stage, dropout({1, 1, two_to(34) + 1}), "x", {"17179869185", "2^34"});
  check_invalid(stage, dropout({1, two_to(32) + 1, 1}), "steps", {"4294967297", "2^32"});
}

DEVICE_TEST_CASE("An LSTM takes sizes up to its limits, and no more", "[sizes]") {
  Phantoms view{stream};
  LstmWeights weights;
  const auto lstm = [&](std::int64_t steps, std::int64_t batch, std::int64_t hidden,
                        std::int64_t width) {
    weights = {view({4 * hidden, 1}), view({4 * hidden, width}), {}, {}, view({width, hidden})};
    return LstmForward{view({steps, batch, 1}), {&weights, 1}, view({steps, batch, width})};
  };
  CHECK(scratch_bytes(stream, lstm(1, 1, two_to(20), two_to(20)), safe) > 0);
  CHECK(scratch_bytes(stream, lstm(1, two_to(30), 1, 1), safe) > 0);
  CHECK(saved_size(lstm(two_to(25), two_to(20), 1, 3)) == 5 * two_to(45));
  const Stage stage{stream};
  check_invalid(stage, lstm(1, 1, two_to(20) + 1, 1), "weight_hh", {"1048576"});
  check_invalid(stage, lstm(1, 1, 1, two_to(20) + 1), "weight_hh", {"1048576"});
  check_invalid(stage, lstm(1, two_to(30) + 1, 1, 1), "x", {"1073741825"});
  check_invalid(stage, lstm(two_to(25) + 1, two_to(20), 1, 3), "x", {"2^48"});
}

TEST_CASE("A GPU product takes sizes up to its limits, and no more", "[sizes][gpu]") {
  const Stream stream{gpu()};
  Phantoms view{stream};
  const auto gemm = [&](std::int64_t batch, std::int64_t terms, DType dtype) {
    return Gemm{view({batch, 32, terms}, dtype), view({batch, terms, 32}, dtype),
                view({batch, 32, 32}, dtype)};
  };
  CHECK(supports(stream, gemm(two_to(31) - 1, 1, DType::f32), safe));
  CHECK_FALSE(supports(stream, gemm(two_to(31), 1, DType::f32), safe));
  check_throws<Unsupported>({"2147483648", "2^31"},
                            [&] { run(stream, gemm(two_to(31), 1, DType::f32), safe); });

  const RunOptions tensor_cores{Policy::Safe, "cuda.tensor_cores", {}, Math::native};
  if (!supports(stream, gemm(1, 1, DType::bf16), tensor_cores)) return;
  constexpr std::int64_t most = two_to(31) - 8192;
  CHECK(supports(stream, gemm(most, 1, DType::bf16), tensor_cores));
  CHECK(supports(stream, gemm(1, most, DType::bf16), tensor_cores));
  for (const Gemm& op : {gemm(most + 1, 1, DType::bf16), gemm(1, most + 1, DType::bf16)})
    check_throws<Unsupported>({"Gemm", "2,147,475,456"}, [&] { run(stream, op, tensor_cores); });
}

}  // namespace
}  // namespace dlops::test
