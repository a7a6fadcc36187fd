#include "cuda/runtime.hpp"

namespace dlops::test {
namespace {

TEST_CASE("Dense reaches past 2^31 elements", "[cuda][gpu][large]") {
  constexpr std::int64_t width = 1024;
  constexpr std::int64_t tail = 70;
  constexpr std::int64_t rows = (std::int64_t{1} << 21) + tail;
  const Stream stream{gpu()};
  const Tensor x{{rows, width}, DType::f32, stream};
  const Tensor weight{{8, width}, DType::f32, stream};
  const Tensor y{{rows, 8}, DType::f32, stream};
  const Tensor y_alone{{tail, 8}, DType::f32, stream};
  const Tensor grad_x_alone{{tail, width}, DType::f32, stream};
  const auto last_rows = [&](const Tensor& tensor) { return tensor.slice(0, rows - tail, rows); };
  run(stream, FillNormal{.out = x});
  run(stream, FillNormal{.out = weight, .key = {.seed = 1}});

  const ScopedPolicy scope{Policy::Safe};
  run(stream, DenseForward{.x = x, .weight = weight, .y = y});
  run(stream, DenseForward{.x = last_rows(x), .weight = weight, .y = y_alone});
  CHECK(checksum(stream, last_rows(y)) == checksum(stream, y_alone));
  CHECK(to_vector<float>(stream, y_alone).back() != 0);

  run(stream, DenseBackward{.weight = weight, .grad_y = y, .grad_x = x});
  run(stream, DenseBackward{.weight = weight, .grad_y = y_alone, .grad_x = grad_x_alone});
  CHECK(checksum(stream, last_rows(x)) == checksum(stream, grad_x_alone));
}

TEST_CASE("Activations, LogSoftmax and Sum reach past 2^31 elements", "[cuda][gpu][large]") {
  constexpr std::int64_t width = 1024;
  constexpr std::int64_t tail = 64;
  constexpr std::int64_t head = std::int64_t{1} << 21;
  const Stream stream{gpu()};
  const Tensor x{{head + tail, width}, DType::bf16, stream};
  const Tensor y{x.shape(), DType::bf16, stream};
  const Tensor y_alone{{tail, width}, DType::bf16, stream};
  const auto last_rows = [&](const Tensor& tensor) { return tensor.slice(0, head, head + tail); };
  run(stream, Fill{x, 0});
  run(stream, FillNormal{.out = last_rows(x)});

  run(stream, ActivationForward{x, y, Activation::gelu});
  run(stream, ActivationForward{last_rows(x), y_alone, Activation::gelu});
  CHECK(checksum(stream, last_rows(y)) == checksum(stream, y_alone));
  run(stream, LogSoftmaxForward{x, y});
  run(stream, LogSoftmaxForward{last_rows(x), y_alone});
  CHECK(checksum(stream, last_rows(y)) == checksum(stream, y_alone));

  // The last rows are a subtree, and all else is zero.
  for (const Dims& shape : {Dims{}, Dims{width}}) {
    const Tensor sum{shape, DType::f32, stream}, sum_alone{shape, DType::f32, stream};
    run(stream, Sum{x, sum});
    run(stream, Sum{last_rows(x), sum_alone});
    CHECK(checksum(stream, sum) == checksum(stream, sum_alone));
    CHECK(to_vector<float>(stream, sum).back() != 0);
  }
}

TEST_CASE("A large product gets large tiles in every orientation", "[cuda][gpu]") {
  const Stream stream{gpu()};
  const auto matrix = [&] { return Tensor{{2048, 2048}, DType::f32, stream}; };
  const Tensor a = matrix(), b = matrix(), c = matrix();
  for (const int flips : {0, 1, 2, 3}) {
    const Gemm op{.a = a, .b = b, .c = c, .transpose_a = flips % 2 == 1, .transpose_b = flips > 1};
    if (!supports(stream, op, {.kernel = "cuda.64x128"})) continue;
    const std::string plan = explain(stream, op, {.policy = Policy::Safe}).plan;
    INFO(plan);
    CHECK(plan.find("x128") != std::string::npos);
  }
}

}  // namespace
}  // namespace dlops::test
