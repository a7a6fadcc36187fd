#include <iostream>
#include <thread>

#include "support/errors.hpp"
#include "support/process.hpp"
#include "support/settings.hpp"
#include "support/text.hpp"

namespace dlops::test {
namespace {

/// 1 - 1 + 2^-26. Hopper aligns the terms to the largest first, and so drops the last.
struct MathProbe {
  explicit MathProbe(DType a_dtype = DType::bf16, DType b_dtype = DType::bf16)
      : a(array_of({1, 3}, {1, -1, 0x1p-13}, a_dtype)),
        b(array_of({3, 1}, {1, 1, 0x1p-13}, b_dtype)) {}

  [[nodiscard]] Gemm op() { return {a.view(), b.view(), c.view()}; }

  /// The arithmetic that the result shows.
  Math ran(const RunOptions& options = {}) {
    run(Stream{}, op(), options);
    return c[0] == 0 ? Math::hopper : Math::ieee;
  }

  Array a, b, c{{1, 1}};
};

// set_math cannot be undone, so it gets a process of its own.
const Program print_maths{"print-maths", [] {
                            const auto print = [](const RunOptions& options = {}) {
                              const Math math = MathProbe{}.ran(options);
                              std::cout << to_string(math) << ' ';
                              return math == Math::hopper ? Math::ieee : Math::hopper;
                            };
                            set_math(print());
                            const ScopedMath scope{print()};
                            print({.math = print()});
                          }};

TEST_CASE("The call's math wins over the scope's, the process's and DLOPS_MATH", "[core][cpu]") {
  CHECK(spawn("print-maths").output == "ieee hopper ieee hopper ");
  CHECK(spawn("print-maths", {"DLOPS_MATH=Hopper"}).output == "hopper ieee hopper ieee ");
}

TEST_CASE("A misspelt math is an error", "[core][cpu]") {
  for (const Math math : {Math::native, Math::ieee, Math::hopper, Math::tf32})
    CHECK(parse_math(to_string(math)) == math);
  check_throws({"ampere", "hopper"}, [] { parse_math("ampere"); });
  const Outcome outcome = spawn("print-maths", {"DLOPS_MATH=ampere"});
  CHECK(outcome.status != 0);
  check_mentions(outcome.output, {"DLOPS_MATH", "ampere"});
}

TEST_CASE("A scope of math binds only its own thread", "[core][cpu]") {
  const Math outside = current_math();
  {
    const ScopedMath scope{Math::hopper};
    Math elsewhere = Math::hopper;
    std::thread{[&] { elsewhere = current_math(); }}.join();
    CHECK(elsewhere == outside);
  }
  CHECK(current_math() == outside);
}

TEST_CASE("Only factors of one 16-bit dtype get Hopper's math, as explain says", "[core][cpu]") {
  using enum DType;
  for (const DType a : {f32, f16, bf16}) {
    for (const DType b : {f32, f16, bf16}) {
      for (const Math math : {Math::native, Math::ieee, Math::hopper, Math::tf32}) {
        const Math wanted = math == Math::hopper && a == b && a != f32 ? math : Math::ieee;
        MathProbe probe{a, b};
        CHECK(probe.ran({.math = math}) == wanted);
        CHECK(probe.ran({.policy = Policy::Fast, .math = math}) == wanted);
        check_mentions(text(explain(Stream{}, probe.op(), {.math = math})),
                       {text("(portable, ", to_string(wanted), " math)")});
      }
    }
  }
}

TEST_CASE("A kernel of another math is not used, even by name", "[core][cpu]") {
  MathProbe probe;
  check_throws<Unsupported>({"cpu.hopper_bf16", "Math::hopper"},
                            [&] { probe.ran({.kernel = "cpu.hopper_bf16", .math = Math::ieee}); });
  check_throws<Unsupported>({"cpu.vector", "Hopper"},
                            [&] { probe.ran({.kernel = "cpu.vector", .math = Math::hopper}); });

  add_kernel<Gemm>({.name = "cut",
                    .launch = [](const Gemm&, const Stream&, std::span<std::byte>) {},
                    .math = Math::tf32});
  const AtScopeExit removal{[] { remove_kernel<Gemm>("cut"); }};
  for (const Math math : {Math::native, Math::ieee, Math::hopper, Math::tf32}) {
    MathProbe wide{DType::f32, DType::f32};
    CHECK(supports(Stream{}, wide.op(), {.policy = Policy::Fast, .kernel = "cut", .math = math}) ==
          (math == Math::tf32));
  }
}

TEST_CASE("A graph keeps the math under which it was captured", "[core][cpu]") {
  const Stream stream;
  MathProbe probe;
  probe.c.set(0, 7);
  const Graph graph = Graph::capture(stream, [&] {
    const ScopedMath scope{Math::hopper};
    run(stream, probe.op());
  });
  graph.replay();
  CHECK(probe.c[0] == 0);
}

}  // namespace
}  // namespace dlops::test
