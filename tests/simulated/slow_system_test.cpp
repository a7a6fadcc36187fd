#include <future>

#include "runtime/buffers.hpp"
#include "simulated/machine.hpp"

namespace dlops::test {
namespace {

TEST_CASE("A pool is not full while its memory is only on order", "[gpu]") {
  const Stream stream{gpu()};
  const Tensor device_memory = bytes_on(stream, 8 * mebibyte);
  const auto room = scoped_room(MemoryPool::pinned(gpu()), 2 * mebibyte);
  const AtScopeExit restore{[] { Machine::get().allocation_time = std::chrono::milliseconds(0); }};
  Machine::get().allocation_time = std::chrono::milliseconds(100);
  const auto on_eight_threads = [](const std::function<void(int)>& work) {
    std::vector<std::future<void>> workers;
    for (int index = 0; index < 8; ++index)
      workers.push_back(std::async(std::launch::async, work, index));
    for (std::future<void>& worker : workers) CHECK_NOTHROW(worker.get());
  };

  on_eight_threads([](int) { pinned_bytes(gpu(), 1000); });
  MemoryPool::pinned(gpu()).trim();
  on_eight_threads([&](int index) {
    const Stream own{gpu()};
    Ints values = counting(200'000, index);
    upload(own, view_of(values), device_memory.slice(0, index * 200'000, (index + 1) * 200'000));
    own.synchronize();
  });
}

}  // namespace
}  // namespace dlops::test
