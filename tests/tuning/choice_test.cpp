#include <cmath>
#include <thread>

#include "runtime/buffers.hpp"
#include "support/allocations.hpp"
#include "support/lstm.hpp"
#include "tuning/shortcut.hpp"

namespace dlops::test {
namespace {

TEST_CASE("Fast times a new problem once, and keeps the faster kernel", "[tuning][cpu]") {
  int launches = 0;
  const auto added = scoped_kernel(shortcut("quick", [&](const Gemm&) { ++launches; }));
  RepeatedDot problem;
  CHECK(problem.choice() == "cpu.vector");
  check_mentions(reason_against(explain(problem.stream, problem.op, fast), "quick"), {"timed"});
  CHECK(launches == 0);
  CHECK(problem.winner() == "quick");

  launches = 0;
  CHECK(RepeatedDot{}.winner() == "quick");
  const std::int64_t before = allocations();
  run(problem.stream, problem.op, fast);
  CHECK(allocations() == before);
  CHECK(launches == 2);

  CHECK(problem.choice({.policy = Policy::Safe}) == "cpu.vector");
  CHECK(RepeatedDot{65}.choice() == "cpu.vector");
  clear_tuning();
  CHECK(problem.choice() == "cpu.vector");
}

TEST_CASE("A problem is the same wherever its tensors lie", "[tuning][cpu]") {
  const auto added = scoped_kernel(shortcut("quick"));
  RepeatedDot problem;
  REQUIRE(problem.winner() == "quick");
  const Gemm before = problem.op;
  problem.op.a = {before.b.data(), DType::f32, before.a};
  problem.op.b = {before.a.data(), DType::f32, before.b};
  CHECK(problem.choice() == "quick");
}

TEST_CASE("A win does not carry over to other options", "[tuning][cpu]") {
  const Warnings warnings;
  const auto added = scoped_kernel(shortcut("no alpha"));
  RepeatedDot problem;
  REQUIRE(problem.winner() == "no alpha");
  run(problem.stream, with(problem.op, &Gemm::alpha, 0.5), fast);
  CHECK(*problem.op.c.data<float>() == 3 * RepeatedDot::terms);
}

TEST_CASE("A slow kernel is not chosen, though it comes first", "[tuning][cpu]") {
  const Warnings warnings;
  const auto added = scoped_kernel(shortcut(
      "slow", [](const Gemm&) { std::this_thread::sleep_for(std::chrono::milliseconds(50)); }));
  RepeatedDot problem{2};
  CHECK(problem.winner() == "cpu.vector");
  check_mentions(reason_against(explain(problem.stream, problem.op, fast), "slow"), {"faster"});
  CHECK(warnings.empty());
}

TEST_CASE("A wrong kernel is quarantined, whatever it claims", "[tuning][cpu]") {
  const auto last = [](const Gemm& op) { return op.c.data<float>() + op.c.numel() - 1; };
  const std::pair<const char*, std::function<void(const Gemm&)>> faults[]{
      {"where Safe's has", [&](const Gemm& op) { *last(op) *= 1.001F; }},
      {"c has nan", [&](const Gemm& op) { *last(op) = NAN; }},
      {"wrote outside c", [&](const Gemm& op) { last(op)[1] += 1; }},
      {"changed the input a", [](const Gemm& op) { *const_cast<float*>(op.a.data<float>()) = 5; }},
      {"no luck", [](const Gemm&) { throw std::runtime_error("no luck"); }}};
  for (const auto& [symptom, fault] : faults) {
    const Warnings warnings;
    Kernel<Gemm> kernel = shortcut("wrong", fault);
    kernel.guarantee = Guarantee::portable;
    const auto added = scoped_kernel(kernel);
    RepeatedDot problem, other{65};
    CHECK(problem.winner() == "cpu.vector");
    CHECK(other.winner() == "cpu.vector");
    REQUIRE(warnings.size() == 1);
    check_mentions(warnings[0], {"Gemm", "wrong", "quarantined", symptom});
    check_mentions(reason_against(explain(other.stream, other.op, fast), "wrong"), {"quarantined"});
    CHECK(other.choice({.policy = Policy::Safe}) == "wrong");  // Safe's choice has no history
  }
}

TEST_CASE("A kernel that is wrong for one shape loses what it has won", "[tuning][cpu]") {
  const Warnings warnings;
  const auto added = scoped_kernel(shortcut("even", [](const Gemm& op) {
    if (op.c.size(0) % 2 == 1) *op.c.data<float>() += 100;
  }));
  RepeatedDot even;
  CHECK(even.winner() == "even");
  CHECK(RepeatedDot{65}.winner() == "cpu.vector");
  CHECK(even.winner() == "cpu.vector");
}

TEST_CASE("A difference of a few roundings is no fault", "[tuning][cpu]") {
  const auto added = scoped_kernel(shortcut("near", [](const Gemm& op) {
    if (*op.a.data<float>() != 2) *op.c.data<float>() *= 1 + 0x1p-20F;
  }));
  CHECK(RepeatedDot{}.winner() == "near");
}

TEST_CASE("A kernel that drops a small step, or is never put to the test, does not win",
          "[tuning][cpu]") {
  const Warnings warnings;
  const auto sgd = scoped_kernel(Kernel<Sgd>{.name = "idle", .launch = [](auto&&...) {}});
  const auto renorm =
      scoped_kernel(Kernel<EmbeddingRenorm>{.name = "idle", .launch = [](auto&&...) {}});
  const Stream stream;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    clear_tuning();
    Array weight{{4096}, dtype}, gradient = filled({4096}, 1);
    const SgdParameter parameters[]{{weight.view(), gradient.view()}};
    run(stream, Sgd{.parameters = parameters, .learning_rate = 0x1p-16}, fast);
    CHECK(weight[0] == -0x1p-16);
  }
  Array table = filled({1, 1}, 4096), ids{{1}, DType::i32};
  run(stream, EmbeddingRenorm{ids.view(), table.view(), 1024}, fast);
  CHECK(table[0] <= 1024);
}

TEST_CASE("A learning rate of 0 in a view proves nothing, so the problem is timed later",
          "[tuning][cpu]") {
  const Warnings warnings;
  const auto added =
      scoped_kernel(Kernel<Sgd>{.name = "counter", .launch = [](const Sgd& op, auto&&...) {
                                  ++*op.step.data<std::int64_t>();
                                }});
  Array weight{{4096}}, gradient = filled({4096}, 1), step{{}, DType::i64}, rate{{}};
  const SgdParameter parameters[]{{weight.view(), gradient.view()}};
  const Sgd op{.parameters = parameters, .step = step.view(), .learning_rate = rate.view()};
  run(Stream{}, op, fast);
  check_mentions(reason_against(explain(Stream{}, op, fast), "counter"), {"timed"});
  rate.set(0, 0.5);
  run(Stream{}, op, fast);
  CHECK(weight[0] == -0.5);
  CHECK(step[0] == 2);
}

TEST_CASE("A kernel that spoils ids harms neither the caller nor its rivals", "[tuning][cpu]") {
  const Warnings warnings;
  const auto right = scoped_kernel(Kernel<EmbeddingForward>{
      .name = "right", .launch = [](const EmbeddingForward& op, const Stream& stream, auto) {
        run(stream, op, {.policy = Policy::Safe});
      }});
  const auto wrong = scoped_kernel(Kernel<EmbeddingForward>{
      .name = "spoiler", .launch = [](const EmbeddingForward& op, auto&&...) {
        *const_cast<std::int32_t*>(op.ids.data<std::int32_t>()) = -7;
      }});
  Array table = array_of({2, 1}, {5, 6}), y{{500, 1}}, ids = filled({500}, 1, DType::i32);
  run(Stream{}, EmbeddingForward{.ids = ids.view(), .weight = table.view(), .y = y.view()}, fast);
  CHECK(ids[0] == 1);
  CHECK(y[0] == 6);
  REQUIRE(warnings.size() == 1);
  check_mentions(warnings[0], {"spoiler", "changed the input ids"});
}

TEST_CASE("Shapes that keep changing stop being timed, unless they return", "[tuning][cpu]") {
  int launches = 0;
  const auto added = scoped_kernel(
      Kernel<Fill>{.name = "counted", .launch = [&](const Fill& op, const Stream& stream, auto) {
                     ++launches;
                     run(stream, op, {.kernel = "cpu.tiled"});
                   }});
  const Stream stream;
  std::vector<float> values(3000);
  const auto is_timed = [&](std::int64_t size) {
    launches = 0;
    run(stream, Fill{{values.data(), {size}}}, fast);
    return launches > 1;
  };
  int timed = 0;
  for (std::int64_t size = 1; size < std::ssize(values); ++size) timed += is_timed(size);
  CHECK(timed >= 1);
  CHECK(timed <= 64);
  timed = 0;
  for (int meeting = 0; meeting < 100; ++meeting) timed += is_timed(std::ssize(values));
  CHECK(timed == 1);
}

TEST_CASE("Batches that differ only in their lengths are one problem", "[tuning][cpu]") {
  int launches = 0;
  const auto added = scoped_kernel(Kernel<LstmForward>{
      .name = "counted", .launch = [&](const LstmForward& op, const Stream& stream, auto) {
        ++launches;
        run(stream, op, safe);
      }});
  Rng rng{1};
  LstmProblem problem{{9, 2, 3, 4}, rng};
  int timed = 0;
  for (const double length : {1, 2, 5, 8}) {
    problem.set_lengths(array_of({2}, {length, 0}, DType::i32));
    problem.x = uniform(rng, problem.shape.x());
    problem.bound_total_length();
    Stage stage{Stream{}, all_placed(Placement::packed)};
    launches = 0;
    run(stage.stream(), saving(stage, problem.forward_on(stage)), fast);
    timed += launches > 1;
  }
  CHECK(timed == 1);
}

TEST_CASE("A capture uses what is known, and its replays time nothing", "[tuning][cpu]") {
  int launches = 0;
  const auto added = scoped_kernel(shortcut("quick", [&](const Gemm&) { ++launches; }));
  RepeatedDot problem;
  const auto launches_of_a_replay = [&] {
    launches = 0;
    Graph::capture(problem.stream, [&] { run(problem.stream, problem.op, fast); }).replay();
    return launches;
  };
  CHECK(launches_of_a_replay() == 0);
  CHECK(problem.winner() == "quick");
  CHECK(launches_of_a_replay() == 1);
}

TEST_CASE("Fast's scratch_bytes covers every candidate", "[tuning][cpu]") {
  Kernel<Gemm> greedy = shortcut("greedy");
  greedy.scratch_bytes = [](const Gemm&, const Stream&) { return 16 * mebibyte; };
  const auto added = scoped_kernel(greedy);
  RepeatedDot problem;
  std::vector<std::byte> scratch(scratch_bytes(problem.stream, problem.op, fast));
  CHECK(scratch.size() >= 16 * mebibyte);
  run(problem.stream, problem.op, {.policy = Policy::Fast, .scratch = scratch});
  CHECK(problem.choice() == "greedy");
}

TEST_CASE("With no memory for a stand-in, Fast runs Safe's kernel", "[tuning][cpu]") {
  const Stream stream;
  const Tensor out{{2 * mebibyte}, DType::f32, stream};
  const auto wrong = scoped_kernel(Kernel<Fill>{.name = "idle", .launch = [](auto&&...) {}});
  const auto room = scoped_room(MemoryPool::of(stream.device()), mebibyte);
  run(stream, Fill{out, 4}, fast);
  CHECK(*out.view().data<float>() == 4);
  check_mentions(reason_against(explain(stream, Fill{out}, fast), "idle"), {"timed"});
}

TEST_CASE("A bad id is the caller's error, and costs no kernel its place", "[tuning][cpu]") {
  const Warnings warnings;
  const auto added = scoped_kernel(Kernel<EmbeddingForward>{
      .name = "same", .launch = [](const EmbeddingForward& op, const Stream& stream, auto) {
        run(stream, op, {.policy = Policy::Safe});
      }});
  const Stream stream;
  Array table{{4, 2}}, y{{2, 2}}, ids = array_of({2}, {1, 9}, DType::i32);
  const EmbeddingForward op{.ids = ids.view(), .weight = table.view(), .y = y.view()};
  CHECK(thrown_by<IndexError>([&] {
          run(stream, op, fast);
          stream.synchronize();
        }).value() == 9);
  ids.set(1, 3);
  run(stream, op, fast);
  CHECK(warnings.empty());
}

}  // namespace
}  // namespace dlops::test
