// The tensor cores beside their replay on the CPU, at sizes that the contract's scalar statement
// is too slow for. On a GPU that is not a Hopper, only the refusal is checked.

#include <functional>

#include "support/any_op.hpp"
#include "support/errors.hpp"
#include "support/settings.hpp"
#include "support/stage.hpp"

namespace dlops::test {
namespace {

using BuildOp = std::function<AnyOp(Stage&, Rng&)>;

/// The planned one and eleven tiles. Past one group of terms, `direct` drops out, and each of the
/// others can also split the groups.
constexpr int unsplit_kernels = 12;
constexpr int all_kernels = 21;

bool has_tensor_cores() {
  if (offers_hopper_math(gpu())) return true;
  Stage stage{Stream{gpu()}};
  const ConstTensorView factor = stage.input("a", Array{{1, 1}, DType::bf16});
  check_throws<Unsupported>({"is not Hopper's"}, [&] {
    run(stage.stream(), Gemm{factor, factor, stage.output("c", {1, 1})}, {.math = Math::hopper});
  });
  return false;
}

/// Runs each tensor-core kernel that takes the op, under the GPU's native math. Returns how many
/// did.
int check_against_replay(const BuildOp& build, Placement placement = Placement::packed) {
  Rng host_rng{1};
  Stage host{Stream{}};
  const AnyOp replayed = build(host, host_rng);
  run_any(host.stream(), replayed, {.policy = Policy::Safe, .math = Math::hopper});
  const Results wanted = host.collect();

  Rng rng{1};
  Stage stage{Stream{gpu()}, all_placed(placement)};
  const AnyOp op = build(stage, rng);
  int takers = 0;
  for (const KernelInfo& kernel : list_kernels()) {
    const RunOptions options{.policy = Policy::Safe, .kernel = kernel.name, .math = Math::native};
    if (kernel.op != name_of(op) || kernel.math != Math::native ||
        !supports_any(stage.stream(), op, options))
      continue;
    INFO(kernel.name << ": " << stage.describe());
    stage.reset();
    run_any(stage.stream(), op, options);
    CHECK(difference(stage.collect(), wanted) == "");
    ++takers;
  }
  return takers;
}

struct NarrowGemm {
  std::int64_t m, n, k;
  int flips = 2;
  DType factors = DType::bf16;
  DType result = DType::bf16;
  double beta = 0;
  std::int64_t batch = 1;

  AnyOp operator()(Stage& stage, Rng& rng) const {
    const bool transpose_a = flips % 2 == 1;
    const bool transpose_b = flips > 1;
    const auto operand = [&](const char* name, std::int64_t rows, std::int64_t columns) {
      return stage.input(name, converted(uniform(rng, {batch, rows, columns}), factors));
    };
    return Gemm{.a = transpose_a ? operand("a", k, m) : operand("a", m, k),
                .b = transpose_b ? operand("b", n, k) : operand("b", k, n),
                .c = stage.update("c", converted(uniform(rng, {batch, m, n}), result)),
                .alpha = beta == 0 ? 1 : 0.3,
                .beta = beta,
                .transpose_a = transpose_a,
                .transpose_b = transpose_b};
  }
};

TEST_CASE("Every tensor-core tile gives the replay's bits in every orientation",
          "[cuda][gpu][tiles]") {
  if (!has_tensor_cores()) return;
  for (const DType dtype : {DType::bf16, DType::f16}) {
    for (const int flips : {0, 1, 2, 3})
      CHECK(check_against_replay(NarrowGemm{136, 264, 136, flips, dtype, dtype}) ==
            unsplit_kernels);
  }
  CHECK(check_against_replay(NarrowGemm{72, 72, 4168}) == all_kernels);
  CHECK(check_against_replay(NarrowGemm{131, 261, 67}, Placement::offset) == unsplit_kernels);
  CHECK(check_against_replay(NarrowGemm{136, 264, 72, 2, DType::f16, DType::f32, 0.7}) ==
        unsplit_kernels);
}

TEST_CASE("Operands at any alignment give the replay's bits", "[cuda][gpu][tiles]") {
  if (!has_tensor_cores()) return;
  for (const int flips : {0, 1, 2, 3}) {
    for (const Placement placement : {Placement::packed, Placement::offset}) {
      CHECK(check_against_replay(NarrowGemm{19, 11, 931, flips}, placement) == unsplit_kernels);
      CHECK(check_against_replay(NarrowGemm{1, 21, 1, flips}, placement) == unsplit_kernels);
    }
    CHECK(check_against_replay(NarrowGemm{3, 1, 4131, flips, DType::f16}) == all_kernels);
  }
  CHECK(check_against_replay(NarrowGemm{5, 3, 931, 1, DType::bf16, DType::f32, 0, 200}) ==
        unsplit_kernels);
  // A batch that the planner gives to `direct`, upright and turned.
  for (const std::int64_t n : {37, 3})
    CHECK(check_against_replay(NarrowGemm{35, n, 21, 0, DType::bf16, DType::bf16, 0, 70}) ==
          unsplit_kernels);
  // So many blocks that each gets fewer warps.
  for (const std::int64_t k : {41, 9})
    CHECK(check_against_replay(NarrowGemm{5, 3, k, 0, DType::bf16, DType::f32, 0, 100 * k}) ==
          unsplit_kernels);
}

TEST_CASE("Tensor-core blocks that take many tiles give the replay's bits", "[cuda][gpu]") {
  if (!has_tensor_cores()) return;
  for (const DType result : {DType::bf16, DType::f16, DType::f32})
    CHECK(check_against_replay(NarrowGemm{2200, 2312, 72, 2, DType::bf16, result}) ==
          unsplit_kernels);
  CHECK(check_against_replay(NarrowGemm{2201, 2311, 71, 1, DType::f16, DType::f16, 0.7}) ==
        unsplit_kernels);
  // An operand that is turned, and two that are copied for the sake of their alignment.
  CHECK(check_against_replay(NarrowGemm{1300, 24, 520, 0}) == unsplit_kernels);
  CHECK(check_against_replay(NarrowGemm{1400, 1320, 1672}) == unsplit_kernels);
  CHECK(check_against_replay(NarrowGemm{8, 8, 8264, 2, DType::bf16, DType::f32, 0, 140}) ==
        all_kernels);
  CHECK(check_against_replay(NarrowGemm{200, 264, 8264, 1, DType::bf16, DType::f32, 0.7}) ==
        all_kernels);
}

TEST_CASE("Dense on tensor cores gives the replay's bits", "[cuda][gpu]") {
  if (!has_tensor_cores()) return;
  for (const Activation activation : {Activation::none, Activation::relu, Activation::tanh}) {
    for (const DType result : {DType::bf16, DType::f32}) {
      const auto input = [](Stage& stage, Rng& rng, const Dims& shape) {
        return stage.input("input", converted(uniform(rng, shape), DType::bf16));
      };
      const auto forward = [&](Stage& stage, Rng& rng) {
        return DenseForward{.x = input(stage, rng, {1500, 40}),
                            .weight = input(stage, rng, {2600, 40}),
                            .bias = input(stage, rng, {2600}),
                            .y = stage.output("y", {1500, 2600}, result),
                            .activation = activation};
      };
      const auto backward = [&](Stage& stage, Rng& rng) {
        return DenseBackward{.x = input(stage, rng, {300, 136}),
                             .weight = input(stage, rng, {264, 136}),
                             .y = input(stage, rng, {300, 264}),
                             .grad_y = input(stage, rng, {300, 264}),
                             .grad_x = stage.output("grad_x", {300, 136}, DType::bf16),
                             .grad_weight = stage.output("grad_weight", {264, 136}, result),
                             .grad_bias = stage.output("grad_bias", {264}, result),
                             .activation = activation};
      };
      CHECK(check_against_replay(forward) == 1);
      CHECK(check_against_replay(backward) == 1);
    }
  }
}

TEST_CASE("The replay has the tensor cores' bits over the whole range", "[cuda][gpu]") {
  if (!has_tensor_cores()) return;
  for (const DType dtype : {DType::bf16, DType::f16}) {
    for (const std::int64_t k : {3, 16, 40}) {
      const auto build = [&](Stage& stage, Rng& rng) {
        return Gemm{stage.input("a", random_bits(rng, {300, k}, dtype)),
                    stage.input("b", random_bits(rng, {k, 300}, dtype)),
                    stage.output("c", {300, 300})};
      };
      CHECK(check_against_replay(build) == unsplit_kernels);
    }
  }
}

}  // namespace
}  // namespace dlops::test
