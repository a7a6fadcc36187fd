#include <algorithm>
#include <atomic>
#include <future>
#include <iostream>

#include "support/errors.hpp"
#include "support/process.hpp"
#include "support/text.hpp"
#include "support/user_kernel.hpp"

namespace dlops::test {
namespace {

/// A Copy of one element, which tells a marking kernel from the built-in one.
class Probe {
 public:
  static constexpr double built_in = 1;

  explicit Probe(const Stream& stream)
      : stage_(stream),
        op_{stage_.input("source", filled({}, built_in)), stage_.output("out", {})} {}

  [[nodiscard]] const Copy& op() const { return op_; }
  [[nodiscard]] const Stage& stage() const { return stage_; }

  double operator()(const RunOptions& options = safe) const {
    run(stage_.stream(), op_, options);
    return downloaded(stage_.stream(), op_.destination)[0];
  }

 private:
  Stage stage_;
  Copy op_;
};

DEVICE_TEST_CASE("An added kernel comes first until it is removed", "[core]") {
  const Probe probe{stream};
  const std::size_t before = list_kernels().size();
  {
    const auto added = scoped_kernel(marking_kernel("mine", stream, Guarantee::portable, 7));
    CHECK(list_kernels<Copy>().front().name == "mine");
    CHECK(list_kernels().size() == before + 1);
    CHECK(probe() == 7);
  }
  CHECK(list_kernels().size() == before);
  CHECK(probe() == Probe::built_in);
}

DEVICE_TEST_CASE("Safe takes only portable kernels, even by name", "[core]") {
  for (const Guarantee guarantee : {Guarantee::accurate, Guarantee::repeatable}) {
    const Probe probe{stream};
    const auto added = scoped_kernel(marking_kernel("loose", stream, guarantee, 7));
    const RunOptions forced{.policy = Policy::Safe, .kernel = "loose"};
    CHECK_FALSE(supports(stream, probe.op(), forced));
    check_throws<Unsupported>({"Copy", "loose", "Safe"}, [&] { probe(forced); });
    CHECK(probe.stage().untouched());
    CHECK(probe(safe) == Probe::built_in);
    CHECK(probe({.policy = Policy::Fast, .kernel = "loose"}) == 7);
  }
}

const Program print_fill_choice{
    "print-fill-choice", [] {
      const auto added = scoped_kernel(
          Kernel<Fill>{.name = "My Fill",
                       .guarantee = Guarantee::portable,
                       .launch = [](const Fill&, const Stream&, std::span<std::byte>) {}});
      Array out{{1}};
      std::cout << explain(Stream{}, Fill{out.view()});
    }};

TEST_CASE("DLOPS_DISABLE_KERNELS bars kernels by name, or by op and name", "[core][cpu]") {
  const auto choice = [](const std::string& list) {
    return spawn("print-fill-choice", {"DLOPS_DISABLE_KERNELS=" + list}).output;
  };
  check_mentions(choice(",Copy:My Fill,my,"), {"safe: My Fill"});
  check_mentions(choice("other, my fill "),
                 {"safe: cpu.tiled", "not My Fill: DLOPS_DISABLE_KERNELS"});
  check_mentions(choice("My Fill,Fill:cpu.tiled"), {"no kernel fits"});
}

DEVICE_TEST_CASE("An approximate kernel runs only under Fast and by name", "[core]") {
  const Probe probe{stream};
  const auto added = scoped_kernel(marking_kernel("rough", stream, Guarantee::approximate, 7));
  CHECK(probe(fast) == Probe::built_in);
  check_mentions(reason_against(explain(stream, probe.op(), fast), "rough"), {"name"});
  CHECK_FALSE(supports(stream, probe.op(), {.policy = Policy::Safe, .kernel = "rough"}));
  CHECK(probe({.policy = Policy::Fast, .kernel = "rough"}) == 7);
}

DEVICE_TEST_CASE("A forced kernel runs, or is an error that says why not", "[core]") {
  const Probe probe{stream};
  Kernel<Copy> picky = marking_kernel("picky", stream, Guarantee::portable, 3);
  picky.refusal = [](const Copy&, const Stream&) { return "too small"; };
  Kernel<Copy> foreign = marking_kernel("foreign", stream, Guarantee::portable, 4);
  foreign.device = foreign.device == DeviceKind::cpu ? DeviceKind::cuda : DeviceKind::cpu;
  [[maybe_unused]] const auto added = {
      scoped_kernel(marking_kernel("older", stream, Guarantee::portable, 5)),
      scoped_kernel(marking_kernel("newer", stream, Guarantee::portable, 6)), scoped_kernel(picky),
      scoped_kernel(foreign)};
  CHECK(probe() == 6);
  CHECK(probe({.kernel = "older"}) == 5);
  check_throws<Unsupported>({"picky", "too small"}, [&] { probe({.kernel = "picky"}); });
  check_throws<Unsupported>({"foreign", "device"}, [&] { probe({.kernel = "foreign"}); });
  check_throws<Unsupported>({"nobody", "older"}, [&] { probe({.kernel = "nobody"}); });
}

DEVICE_TEST_CASE("explain gives the choice and each reason, and runs nothing", "[core]") {
  const Probe probe{stream};
  Kernel<Copy> chosen = marking_kernel("chosen", stream, Guarantee::portable, 2);
  chosen.describe = [](const Copy&, const Stream&) { return "in one go"; };
  Kernel<Copy> picky = marking_kernel("picky", stream, Guarantee::portable, 3);
  picky.refusal = [](const Copy&, const Stream&) { return "too small"; };
  [[maybe_unused]] const auto added = {
      scoped_kernel(chosen), scoped_kernel(picky),
      scoped_kernel(marking_kernel("loose", stream, Guarantee::accurate, 4))};

  const Explanation explanation = explain(stream, probe.op(), safe);
  REQUIRE(explanation.chosen);
  CHECK(explanation.chosen->name == "chosen");
  CHECK(explanation.plan == "in one go");
  CHECK(explanation.device == stream.device());
  CHECK(reason_against(explanation, "picky") == "too small");
  check_mentions(reason_against(explanation, "loose"), {"Safe"});
  CHECK(std::ssize(explanation.passed_over) + 1 ==
        std::ranges::count(list_kernels<Copy>(), stream.device().kind, &KernelInfo::device));
  check_mentions(text(explanation), {"Copy", "chosen", "in one go", "picky", "too small"});
  CHECK_FALSE(explain(stream, probe.op(), {.kernel = "picky"}).chosen);
  CHECK(probe.stage().untouched());
}

TEST_CASE("add_kernel and remove_kernel refuse bad records and names", "[core][cpu]") {
  const Kernel<Copy> kernel = marking_kernel("mine", Stream{}, Guarantee::accurate, 0);
  const auto added = scoped_kernel(kernel);
  check_throws({"Copy", "mine"}, [&] { add_kernel(kernel); });
  check_throws({"name"}, [&] { add_kernel(with(kernel, &Kernel<Copy>::name, "")); });
  check_throws({"launch"}, [] { add_kernel(Kernel<Copy>{.name = "idle"}); });
  check_throws({"Fill", "mine"}, [] { remove_kernel<Fill>("mine"); });
}

TEST_CASE("Kernels come and go while other threads run", "[core][cpu]") {
  std::atomic<bool> done = false;
  std::atomic<int> calls = 0;
  const auto keep_running = [&] {
    const Probe probe{Stream{}};
    bool sound = true;
    for (; !done; ++calls) {
      const double result = probe();
      sound = sound && (result == Probe::built_in || result == 7) && !list_kernels().empty();
    }
    return sound;
  };
  std::array runners{std::async(std::launch::async, keep_running),
                     std::async(std::launch::async, keep_running)};
  for (int round = 0; round < 200; ++round) {
    const auto added = scoped_kernel(marking_kernel("mine", Stream{}, Guarantee::portable, 7));
    // Waiting for a call makes the two sides overlap even on one core.
    if (round % 20 != 0) continue;
    for (const int seen = calls; calls == seen;) std::this_thread::yield();
  }
  done = true;
  for (auto& runner : runners) CHECK(runner.get());
}

TEST_CASE("A call finishes although its kernel is removed meanwhile", "[core][cpu]") {
  const Probe probe{Stream{}};
  add_kernel<Copy>(
      {.name = "once",
       .launch = [value = std::make_shared<float>(7)](const Copy& op, const Stream&, auto) {
         remove_kernel<Copy>("once");
         *op.destination.data<float>() = *value;
       }});
  CHECK(probe({.policy = Policy::Fast, .kernel = "once"}) == 7);
  CHECK(probe(fast) == Probe::built_in);
}

TEST_CASE("A removed kernel lets go of what it holds", "[core][cpu]") {
  const auto state = std::make_shared<int>();
  add_kernel<Fill>(
      {.name = "holder", .launch = [state](const Fill&, const Stream&, std::span<std::byte>) {}});
  CHECK(state.use_count() == 2);
  remove_kernel<Fill>("holder");
  CHECK(state.use_count() == 1);
}

}  // namespace
}  // namespace dlops::test
