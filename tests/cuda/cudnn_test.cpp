// What the conformance suite does not see of the kernels that call cuDNN.

#include <cmath>

#include "cuda/runtime.hpp"
#include "support/errors.hpp"
#include "support/lstm.hpp"

namespace dlops::test {
namespace {

constexpr RunOptions standard{.policy = Policy::Fast, .kernel = "cuda.cudnn_standard"};

LstmProblem problem_of(const LstmShape& shape) {
  Rng rng{1};
  return {shape, rng};
}

/// Both passes, with room for a kernel's own saved state.
struct BothPasses {
  BothPasses(const Stream& stream, const LstmProblem& problem, const RunOptions& options)
      : stage(stream),
        op(problem.backward_on(stage, problem.forward_on(stage))),
        memory({saved_size(stream, op.forward, options)}, DType::f32, stream) {
    op.forward.saved = &saved;
  }

  Stage stage;
  LstmBackward op;
  Tensor memory;
  LstmSaved saved{memory};
};

/// Relative to each result's norm. TF32 gives about 3e-4.
void check_near(const Results& got, const Results& wanted) {
  for (std::size_t result = 0; result < wanted.size(); ++result) {
    double error = 0;
    double norm = 0;
    for (std::int64_t i = 0; i < wanted[result].values.size(); ++i) {
      error = std::hypot(error, got[result].values[i] - wanted[result].values[i]);
      norm = std::hypot(norm, wanted[result].values[i]);
    }
    INFO(wanted[result].name);
    CHECK(error < 1e-5 * norm);
  }
}

TEST_CASE("Each of cuDNN's algorithms is true fp32, in a graph too", "[lstm][gpu]") {
  const LstmProblem problem = problem_of({5, 8, 96, 128, 2, 0, true});
  BothPasses wanted{Stream{}, problem, safe};
  run(wanted.stage.stream(), wanted.op.forward, safe);
  run(wanted.stage.stream(), wanted.op, safe);

  const Stream stream{gpu()};
  for (const char* kernel :
       {"cuda.cudnn_standard", "cuda.cudnn_static", "cuda.cudnn_small", "cuda.cudnn_dynamic"}) {
    INFO(kernel);
    const RunOptions forced{.policy = Policy::Fast, .kernel = kernel};
    const BothPasses training{stream, problem, forced};
    const RawGraph graph{stream, [&] {
                           run(stream, training.op.forward, forced);
                           run(stream, training.op, fast);
                         }};
    graph.replay();
    check_near(training.stage.collect(), wanted.stage.collect());
    CHECK(explain(stream, training.op, fast).chosen.value().name == kernel);
    run(stream, Fill{training.op.grad_x, NAN});
    run(stream, training.op, fast);
    check_near(training.stage.collect(), wanted.stage.collect());
  }
}

TEST_CASE("cuDNN can meet a stream and a problem first in a capture", "[lstm][gpu]") {
  const LstmProblem problem = problem_of({6, 3, 10, 40});
  Stage host{Stream{}};
  run(host.stream(), problem.forward_on(host), safe);

  const Stream stream{gpu()};
  Stage stages[] = {Stage{stream}, Stage{stream}};
  const LstmForward ops[] = {problem.forward_on(stages[0]), problem.forward_on(stages[1])};
  const RawGraph graph{stream, [&] {
                         run(stream, ops[0], standard);
                         run(stream, ops[1],
                             {.policy = Policy::Fast, .kernel = "cuda.cudnn_dynamic"});
                       }};
  graph.replay();
  for (const Stage& stage : stages) check_near(stage.collect(), host.collect());
}

TEST_CASE("Only the kernel that saved cuDNN's state reads it", "[lstm][gpu]") {
  const Stream stream{gpu()};
  BothPasses training{stream, problem_of({4, 3, 2, 8, 1, 4}), standard};
  run(stream, training.op.forward, standard);
  check_throws<Unsupported>({"LstmBackward", "saved", "format"},
                            [&] { run(stream, training.op, safe); });
  BothPasses shorter{stream, problem_of({3, 3, 2, 8, 1, 4}), standard};
  shorter.op.forward.saved = &training.saved;
  check_throws<Unsupported>({"sizes"}, [&] { run(stream, shorter.op, fast); });
  CHECK(shorter.stage.untouched());
}

TEST_CASE("cuDNN leaves a state alone that is in use in the portable format", "[lstm][gpu]") {
  const Stream stream{gpu()};
  BothPasses training{stream, problem_of({4, 3, 2, 8}), standard};
  run(stream, training.op.forward, safe);
  check_throws<Unsupported>({"graph", "format"},
                            [&] { run(stream, training.op.forward, standard); });
  training.saved.format.clear();
  run(stream, training.op.forward, standard);
  CHECK(training.saved.format != LstmSaved::portable);
}

TEST_CASE("Fast passes over cuDNN for what it cannot do", "[lstm][gpu]") {
  const Stream stream{gpu()};
  const auto check_passed_over = [&](const LstmProblem& problem, std::string_view cause) {
    Stage stage{stream};
    const LstmForward op = saving(stage, problem.forward_on(stage));
    check_throws<Unsupported>({cause}, [&] { run(stream, op, standard); });
    run(stream, op, fast);
    CHECK(op.saved->format == LstmSaved::portable);
  };
  LstmProblem dropping = problem_of({4, 3, 2, 8, 2, 4});
  dropping.options.dropout = 0.5;
  check_passed_over(dropping, "dropout");
  LstmProblem ragged = problem_of({4, 3, 2, 8, 1, 4});
  ragged.set_lengths(filled({3}, 2, DType::i32));
  check_passed_over(ragged, "lengths");
  check_passed_over(problem_of({65536, 1, 1, 1}), "steps");
  check_passed_over(problem_of({4, 3, 2, 8, 1, 8}), "projects");
  check_passed_over(problem_of({4, 3, 2, 8, 1, 4}), "saved_size");
}

}  // namespace
}  // namespace dlops::test
