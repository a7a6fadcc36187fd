#include <future>

#include "runtime/buffers.hpp"
#include "runtime/hold.hpp"
#include "support/user_kernel.hpp"
#include "support/warnings.hpp"

namespace dlops::test {
namespace {

TEST_CASE("On a device that runs behind the host, its own time counts", "[runtime][gpu]") {
  const auto slow = scoped_kernel(Kernel<Copy>{
      .name = "slow",
      .device = DeviceKind::cuda,
      .launch = [](const Copy& op, const Stream& stream, auto) {
        run(stream, op, {.kernel = "simulated"});
        enqueue_on_host(stream, [] { std::this_thread::sleep_for(std::chrono::milliseconds(50)); });
      }});
  const auto idle = scoped_kernel(
      Kernel<Copy>{.name = "idle", .device = DeviceKind::cuda, .launch = [](auto&&...) {}});
  const Stream shared{gpu()};
  const Warnings warnings;
  const auto copies_rightly = [](const Stream& stream, std::int64_t size) {
    const Tensor source = tensor_of(stream, size, 7), out = tensor_of(stream, size, 0);
    run(stream, Copy{source, out}, {.policy = Policy::Fast});
    const Explanation choice = explain(stream, Copy{source, out}, {.policy = Policy::Fast});
    return is_all(stream, out, 7) && choice.chosen.value().name == "simulated";
  };
  CHECK(copies_rightly(shared, 100'000));
  REQUIRE(warnings.size() == 1);
  check_mentions(warnings[0], {"idle", "quarantined"});

  std::vector<std::future<bool>> others;
  for (const Stream& stream : {shared, shared, Stream{gpu()}, Stream{gpu()}})
    others.push_back(
        std::async(std::launch::async, copies_rightly, stream, 1 + (others.size() % 2)));
  for (std::future<bool>& other : others) CHECK(other.get());
}

}  // namespace
}  // namespace dlops::test
