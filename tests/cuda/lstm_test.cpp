// The LSTM kernels, at sizes that only a GPU's own limits make interesting.

#include "support/lstm.hpp"

#include <future>

#include "cuda/runtime.hpp"
#include "support/settings.hpp"

namespace dlops::test {
namespace {

LstmProblem ragged_problem(const LstmShape& shape) {
  Rng rng{static_cast<std::uint64_t>(shape.hidden + shape.samples)};
  LstmProblem problem{shape, rng};
  Array lengths = whole_numbers(rng, {shape.samples}, 0, shape.steps, DType::i32);
  lengths.set(shape.samples - 1, static_cast<double>(shape.steps));
  problem.set_lengths(lengths);
  return problem;
}

/// Both passes of a problem, on one stream.
struct Passes {
  Passes(const Stream& stream, const LstmProblem& problem, const Precision& precision)
      : stage(stream, all_placed(Placement::packed), 0, precision),
        op(problem.backward_on(stage, saving(stage, problem.forward_on(stage)))) {}

  [[nodiscard]] RunOptions options(std::string_view kernel) const {
    return {.policy = Policy::Safe, .kernel = kernel, .math = stage.precision().math};
  }
  [[nodiscard]] bool takes(std::string_view kernel) const {
    return supports(stage.stream(), op.forward, options(kernel));
  }
  /// Its kernels' names are these, followed by "persistent" or "stepwise".
  [[nodiscard]] std::string family() const {
    return stage.precision().math == Math::hopper ? "cuda.mma_" : "cuda.";
  }
  [[nodiscard]] bool is_persistent() const { return takes(family() + "persistent"); }

  void enqueue(std::string_view kernel = {}) const {
    run(stage.stream(), op.forward, options(kernel));
    run(stage.stream(), op, options(kernel));
  }

  /// After this, `grad_x` keeps a trace of every pass.
  void start_adding() {
    enqueue();
    op.grad_x.accumulate = true;
  }

  Stage stage;
  LstmBackward op;
};

Results results_on_the_cpu(const LstmProblem& problem, const Precision& precision,
                           int added_rounds = 0) {
  Passes passes{Stream{}, problem, precision};
  passes.start_adding();
  for (int round = 0; round < added_rounds; ++round) passes.enqueue();
  return passes.stage.collect();
}

int multiprocessors() {
  int count = 0;
  require_success(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, gpu().index));
  return count;
}

/// On the tensor cores if the CPU can replay them.
Precision narrow() { return {DType::bf16, offers_hopper_math(gpu()) ? Math::hopper : Math::ieee}; }

void check_sharing_of_work(const Precision& precision) {
  const bool is_compact = GENERATE(false, true);
  // Several waves in each team, with the last one short, and directions that take turns.
  std::vector<LstmShape> shapes{{3, 2500, 2, 5},
                                {4, 700, 2, 65, 1, 0, true},
                                {3, 1, 2, 192},
                                {2, 1, 2, 768, 1, 0, true},
                                {40, 9, 2, 70},
                                {4, 11, 2, 20, 2},
                                {5, 300, 2, 64, 1, 0, true},
                                {6, 3, 2, 33},
                                {5, 3, 2, 128, 1, 0, true},
                                {3, 20, 2, 90},
                                {3, 31, 2, 120},
                                {17, 2, 2, 256}};
  if (!light_pass()) {
    shapes.insert(shapes.end(), {{5, 37, 2, 1024, 1, 0, true},
                                 {3, 5, 2, 1025},
                                 {2, 19, 2, 1100, 1, 70, true},
                                 {2, 2, 2, 4200, 1, 8},
                                 {9, 45, 2, 650, 2},
                                 {4, 300, 2, 257},
                                 {400, 1, 2, 512},
                                 {300, 28, 2, 97, 2, 0, true},
                                 {200, 14, 2, 250}});
    for (std::int64_t hidden = 129; hidden < 1024; hidden += 64)
      shapes.push_back({4, 7, 2, hidden});
  }
  const Stream stream{gpu()};
  for (const LstmShape& shape : shapes) {
    LstmProblem problem = ragged_problem(shape);
    if (is_compact) problem.bound_total_length();
    const Results wanted = results_on_the_cpu(problem, precision);
    const Passes passes{stream, problem, precision};
    if (shape.hidden <= 128 || multiprocessors() >= 128)
      CHECK(passes.is_persistent() == (shape.hidden <= 1024));
    for (const char* way : {"per_sample", "persistent", "stepwise"}) {
      const std::string kernel = passes.family() + way;
      if (!passes.takes(kernel)) continue;
      INFO(kernel << ": " << shape.samples << " samples of " << shape.hidden << " units"
                  << (is_compact ? ", compact" : ""));
      passes.stage.reset();
      passes.enqueue(kernel);
      CHECK(difference(passes.stage.collect(), wanted) == "");
    }
  }
}

TEST_CASE("LSTM kernels agree however their blocks share out the work", "[lstm][tiles][gpu]") {
  check_sharing_of_work({});
}

TEST_CASE("LSTM kernels agree in bf16 too", "[lstm][tiles][gpu]") {
  check_sharing_of_work(narrow());
}

void check_two_streams(const Precision& precision) {
  const int rounds = light_pass() ? 2 : 50;
  // Teams of several blocks, and more samples than there are teams.
  const LstmProblem problems[] = {ragged_problem({10, 128, 2, 256}),
                                  ragged_problem({7, 200, 2, 190, 1, 0, true})};
  Passes both[] = {{Stream{gpu()}, problems[0], precision},
                   {Stream{gpu()}, problems[1], precision}};
  for (Passes& passes : both) {
    REQUIRE(passes.is_persistent());
    passes.start_adding();
  }

  SECTION("called from two threads") {
    const auto repeat = [&](int which) {
      for (int round = 0; round < rounds; ++round) both[which].enqueue();
    };
    auto other = std::async(std::launch::async, repeat, 1);
    repeat(0);
    other.get();
  }
  SECTION("replayed as two graphs") {
    const RawGraph first{both[0].stage.stream(), [&] { both[0].enqueue(); }};
    const RawGraph second{both[1].stage.stream(), [&] { both[1].enqueue(); }};
    for (int round = 0; round < rounds; ++round) {
      first.replay();
      second.replay();
    }
  }
  for (const int which : {0, 1})
    CHECK(difference(both[which].stage.collect(),
                     results_on_the_cpu(problems[which], precision, rounds)) == "");
}

TEST_CASE("Two LSTMs that each fill the GPU finish on two streams", "[lstm][gpu]") {
  check_two_streams({});
}

TEST_CASE("Two LSTMs in bf16 finish on two streams", "[lstm][gpu]") { check_two_streams(narrow()); }

}  // namespace
}  // namespace dlops::test
