// The least work that runs every compiled GEMM kernel, for racecheck, which is too slow for the
// conformance suite's products.

#include <cstdio>

#include "support/catch.hpp"
#include "support/stage.hpp"

namespace dlops::test {
namespace {

struct Problem {
  std::int64_t m, n, k;
  int flips = 0;
  Placement placement = Placement::packed;

  [[nodiscard]] Gemm on(Stage& stage) const {
    Rng rng{1};
    const bool transpose_a = flips % 2 == 1;
    const bool transpose_b = flips > 1;
    return {.a = stage.input("a", uniform(rng, transpose_a ? Dims{k, m} : Dims{m, k})),
            .b = stage.input("b", uniform(rng, transpose_b ? Dims{n, k} : Dims{k, n})),
            .c = stage.output("c", {m, n}),
            .transpose_a = transpose_a,
            .transpose_b = transpose_b};
  }
};

/// False if the kernel does not take the problem.
bool check_against_cpu(const std::string& kernel, const Problem& problem) {
  Stage stage{Stream{gpu()}, all_placed(problem.placement)};
  const Gemm op = problem.on(stage);
  const RunOptions options{.policy = Policy::Safe, .kernel = kernel};
  if (!supports(stage.stream(), op, options)) return false;
  run(stage.stream(), op, options);
  Stage host{Stream{}};
  run(host.stream(), problem.on(host), {.policy = Policy::Safe});
  INFO(kernel << ": " << stage.describe());
  CHECK(difference(stage.collect(), host.collect()) == "");
  return true;
}

TEST_CASE("Every tile gives the CPU's bits with every fetch", "[cuda][gpu][tiles]") {
  int checked = 0;
  for (const KernelInfo& kernel : list_kernels<Gemm>()) {
    int rows = 0;
    int columns = 0;
    char suffix = 0;
    if (std::sscanf(kernel.name.c_str(), "cuda.%dx%d%c", &rows, &columns, &suffix) != 2) continue;
    for (const Placement placement : {Placement::packed, Placement::offset}) {
      for (const int flips : {0, 1, 2, 3})
        checked += check_against_cpu(kernel.name, {rows, columns, 264, flips, placement}) ? 1 : 0;
    }
    checked += check_against_cpu(kernel.name, {rows - 1, columns - 1, 261}) ? 1 : 0;
  }
  CHECK(checked >= 60);
}

TEST_CASE("Blocks that share tiles give the CPU's bits", "[cuda][gpu][tiles]") {
  // A few more tiles than multiprocessors, so that most are handed over.
  std::int64_t tiles = 2;
  while (!check_against_cpu("cuda.64x64.balanced", {64, 64 * tiles, 264})) {
    REQUIRE(++tiles < 1000);
  }
  CHECK(check_against_cpu("cuda.64x64.balanced", {64, 64 * (tiles + 7), 264}));
}

TEST_CASE("The vector kernel gives the CPU's bits at each width", "[cuda][gpu][tiles]") {
  for (const std::int64_t k : {64, 1024, 1025, 2048, 2049, 4096, 4097}) {
    for (const int flips : {0, 3}) {
      CHECK(check_against_cpu("cuda.matvec", {1, 11, k, flips}));
      CHECK(check_against_cpu("cuda.matvec", {9, 1, k, flips}));
    }
  }
}

TEST_CASE("The outer kernel gives the CPU's bits for each number of terms", "[cuda][gpu][tiles]") {
  for (const std::int64_t k : {1, 2, 3, 4}) {
    for (const int flips : {0, 1}) CHECK(check_against_cpu("cuda.outer", {21, 132, k, flips}));
  }
  for (const std::int64_t k : {5, 16}) CHECK(check_against_cpu("cuda.outer", {1031, 2052, k, 1}));
}

}  // namespace
}  // namespace dlops::test
