// A stand-in has to find every view of every op, and its seeded data must suit them all.

#include <cmath>

#include "contract/pinned.hpp"
#include "support/lstm.hpp"
#include "tuning/shortcut.hpp"

namespace dlops::test {
namespace {

/// Runs an op under Fast beside two kernels that do nothing until there is a warning, and from then
/// on do as Safe does. So both are faster than Safe's: one must be found out, and the other win.
template <class Op>
std::string winner_of_two_idlers(const Stream& stream, const Op& op) {
  const Warnings warnings;
  Kernel<Op> idler{.name = "idler 1", .launch = [&](const Op& given, const Stream& on, auto) {
                     if (!warnings.empty()) run(on, given, {.policy = Policy::Safe});
                   }};
  const auto first = scoped_kernel(idler);
  idler.name = "idler 2";
  const auto second = scoped_kernel(idler);
  run(stream, op, fast);
  CHECK(warnings.size() <= 1);
  return explain(stream, op, fast).chosen.value().name;
}

bool trains_an_lstm(const AnyOp& op) {
  const auto* const forward = std::get_if<LstmForward>(&op);
  return forward != nullptr ? forward->saved != nullptr : std::holds_alternative<LstmBackward>(op);
}

TEST_CASE("Timing tells right from wrong in every op, and leaves its tensors alone",
          "[tuning][cpu]") {
  const Stream stream{Device::cpu(), {.threads = 1}};
  Rng rng{1};
  int problems = 0, wins = 0;
  for (const Pinned& problem : pinned_problems()) {
    const Precision precision{rng.pick({DType::f32, DType::f32, DType::f16, DType::bf16})};
    INFO(problem.name << " " << precision.name());
    Stage stage{stream, randomly_placed(), rng.bits(), precision};
    const AnyOp op = problem.on(stage);
    if (trains_an_lstm(op)) continue;
    run_any(stream, op, {.policy = Policy::Safe});
    const Results wanted = stage.collect();
    stage.reset();
    ++problems;
    wins += std::visit([&](const auto& held) { return winner_of_two_idlers(stream, held); }, op)
                .starts_with("idler");
    CHECK(difference(stage.collect(), wanted) == "");
  }
  CHECK(wins > problems / 2);  // in the smallest, Safe's kernel is about as fast as doing nothing
}

TEST_CASE("An LSTM's training forward is timed and checked with its backward pass",
          "[tuning][cpu]") {
  Rng rng{1};
  const LstmProblem problem{{20, 8, 64, 64}, rng};
  Stage stage{Stream{Device::cpu(), {.threads = 1}}};
  const LstmForward forward = saving(stage, problem.forward_on(stage));
  run(stage.stream(), forward, safe);
  const Results wanted = stage.collect();

  const Warnings warnings;
  int backward_passes = 0;
  const auto forgetful = scoped_kernel(Kernel<LstmForward>{
      .name = "forgetful", .launch = [](const LstmForward& op, const Stream& stream, auto) {
        LstmForward inference = op;
        inference.saved = nullptr;
        run(stream, inference, safe);
        op.saved->format = "forgotten";
      }});
  const auto idle = scoped_kernel(Kernel<LstmBackward>{
      .name = "idle",
      .refusal =
          [](const LstmBackward& op, const Stream&) {
            return op.forward.saved->format == "forgotten" ? "" : "another format";
          },
      .launch = [&](auto&&...) { ++backward_passes; }});
  stage.reset();
  run(stage.stream(), forward, fast);
  CHECK(backward_passes > 0);
  REQUIRE(warnings.size() == 1);
  check_mentions(warnings[0], {"forgetful", "quarantined", "grad_h0"});
  CHECK(forward.saved->format == LstmSaved::portable);
  CHECK(difference(stage.collect(), wanted) == "");
}

TEST_CASE("A kernel that saves nothing cannot pass on what another one saved", "[tuning][cpu]") {
  Rng rng{1};
  const LstmProblem problem{{3, 2, 4, 4}, rng};
  Stage stage{Stream{}};
  const LstmForward forward = saving(stage, problem.forward_on(stage));
  int launches = 0, leftovers = 0;
  const auto spy = scoped_kernel(Kernel<LstmForward>{
      .name = "spy", .launch = [&](const LstmForward& op, const Stream& stream, auto) {
        if (op.saved != forward.saved) {
          ++launches;
          leftovers += !std::isnan(*op.saved->memory.data<float>()) || !op.saved->format.empty();
        }
        run(stream, op, safe);
      }});
  run(stage.stream(), forward, fast);
  CHECK(launches > 1);
  CHECK(leftovers == 0);
}

TEST_CASE("A stand-in works in place if its op does", "[tuning][cpu]") {
  int apart = 0, launches = 0;
  const auto added = scoped_kernel(
      Kernel<Dropout>{.name = "same", .launch = [&](const Dropout& op, const Stream& stream, auto) {
                        ++launches;
                        apart += op.x.data() != op.y.data();
                        run(stream, op, {.policy = Policy::Safe});
                      }});
  Array values = filled({8}, 1);
  run(Stream{}, Dropout{.x = values.view(), .y = values.view(), .p = 1.0}, fast);
  CHECK(launches > 1);
  CHECK(apart == 0);
  CHECK(difference(values, filled({8}, 0)) == "");
}

}  // namespace
}  // namespace dlops::test
