#include <thread>

#include "common/mixed_work.hpp"
#include "runtime/buffers.hpp"

namespace dlops::test {
namespace {

using benchmarks::MixedCrowd;

constexpr int threads = 8;

void check_crowd(Device device, std::int64_t operations) {
  const std::int64_t each = operations / threads / (light_pass() ? 20 : 1);
  CHECK(MixedCrowd(device, threads).run(each, std::launch::async) ==
        MixedCrowd(Device::cpu(), threads).run(each, std::launch::deferred));
}

DEVICE_TEST_CASE("Eight threads that share the pools get the serial results", "[runtime]") {
  const MemoryPool pools[]{MemoryPool::of(stream.device()), MemoryPool::pinned(stream.device())};
  for (const MemoryPool& pool : pools) pool.trim();
  const PoolStats before[]{pools[0].stats(), pools[1].stats()};
  check_crowd(stream.device(), 100'000);
  for (const int index : {0, 1}) {
    const PoolStats after = pools[index].stats();
    CHECK(after.in_use == before[index].in_use);
    CHECK(after.pending <= before[index].pending);
    // Over 80 MiB have passed through each.
    CHECK(after.reserved <= before[index].reserved + (24 * mebibyte));
  }
}

DEVICE_TEST_CASE("Threads wait their turn at a full pinned pool, while another trims",
                 "[runtime]") {
  const MemoryPool pinned = MemoryPool::pinned(stream.device());
  const auto room = scoped_room(pinned, 2 * mebibyte);
  const std::jthread trimmer([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
      MemoryPool::of(stream.device()).trim();
      pinned.trim();
    }
  });
  std::vector<std::future<bool>> workers;
  for (int first = 0; first < threads; ++first) {
    workers.push_back(std::async(std::launch::async, [&, first] {
      const Stream own{stream.device(), {.threads = 1}};
      Ints values = counting(200'000, first);
      std::vector<Future<Ints>> copies;
      for (int round = 0; round < 5; ++round) {
        const Tensor tensor = bytes_on(own, 4 * std::ssize(values));
        upload(own, view_of(values), tensor);
        copies.push_back(to_vector_async<std::int32_t>(own, tensor));
      }
      return std::ranges::all_of(copies, [&](const auto& copy) { return copy.get() == values; });
    }));
  }
  for (std::future<bool>& worker : workers) CHECK(worker.get());
}

DEVICE_TEST_CASE("Threads may share one stream for transfers and graphs", "[runtime]") {
  const Stream shared = with_threads(stream, 1);
  std::vector<std::future<bool>> workers;
  for (int first = 0; first < 4; ++first) {
    workers.push_back(std::async(std::launch::async, [&, first] {
      bool right = true;
      for (int round = 0; round < 30; ++round) {
        Ints values = counting(500, (100 * first) + round);
        const Tensor source = bytes_on(shared, 2000), copy = bytes_on(shared, 2000);
        upload(shared, view_of(values), source);
        Graph::capture(shared, [&] { run(shared, Copy{source, copy}); }).replay();
        shared.synchronize();
        right &= holds(shared, copy, values);
      }
      return right;
    }));
  }
  for (std::future<bool>& worker : workers) CHECK(worker.get());
}

}  // namespace
}  // namespace dlops::test
