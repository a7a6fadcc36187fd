#include <future>

#include "runtime/buffers.hpp"

namespace dlops::test {
namespace {

DEVICE_TEST_CASE("A graph computes nothing until it is replayed, on any kind of stream",
                 "[runtime]") {
  for (const Stream& on :
       {stream, Stream::legacy(stream.device()), Stream::per_thread(stream.device())}) {
    const Tensor source = tensor_of(on, 100, 1);
    const Tensor copy = tensor_of(on, 100, 0);
    const Graph graph = Graph::capture(on, [&] { run(on, Copy{source, copy}); });
    CHECK(is_all(on, copy, 0));
    for (const int value : {2, 3}) {
      run(on, Fill{source, 1.0 * value});
      graph.replay();
      CHECK(is_all(on, copy, value));
    }
  }
}

DEVICE_TEST_CASE("A graph keeps the memory of its tensors, and no longer", "[runtime]") {
  const MemoryPool pool = MemoryPool::of(stream.device());
  const Tensor result = tensor_of(stream, 1000, 0);
  const std::size_t pending = pool.stats().pending;
  {
    Tensor input = tensor_of(stream, 1000, 5);
    const Graph graph = Graph::capture(stream, [&] {
      const Tensor temporary = bytes_on(stream, 4000);
      run(stream, Copy{input, temporary});
      run(stream, Copy{temporary, result});
    });
    input = {};
    CHECK(pool.stats().pending >= pending + 8000);
    const Tensor first = tensor_of(stream, 1000, 7), second = tensor_of(stream, 1000, 7);
    graph.replay();
    CHECK(is_all(stream, result, 5));
    CHECK(is_all(stream, first, 7));
    CHECK(is_all(stream, second, 7));
  }
  stream.synchronize();
  CHECK(pool.stats().pending <= pending);
}

DEVICE_TEST_CASE("Another stream joins a capture by waiting for an event", "[runtime]") {
  const Stream side{stream.device()};
  const Tensor first = tensor_of(stream, 100, 0), second = tensor_of(stream, 100, 0);
  Event captured;
  const Graph graph = Graph::capture(stream, [&] {
    run(stream, Fill{first, 4});
    captured = stream.record();
    side.wait(captured);
    run(side, Copy{first, second});
    stream.wait(side.record());
  });
  side.synchronize();
  CHECK(is_all(stream, second, 0));
  graph.replay();
  CHECK(is_all(stream, second, 4));
  check_throws({"capture"}, [&] { captured.wait(); });
  check_throws({"ended"}, [&] { side.wait(captured); });
}

DEVICE_TEST_CASE("What cannot be captured is refused, and the stream goes on", "[runtime]") {
  const Tensor tensor = tensor_of(stream, 3, 1);
  const Graph other = Graph::capture(stream, [&] { run(stream, Fill{tensor, 2}); });
  Ints host(3);
  const auto refused = [&](std::string_view word, const std::function<void()>& call) {
    check_throws({word}, [&] {
      Graph::capture(stream, [&] {
        run(stream, Fill{tensor, 9});
        call();
      });
    });
    CHECK(is_all(stream, tensor, 1));
  };
  refused("upload", [&] { upload(stream, view_of(host), tensor); });
  refused("download", [&] { download(stream, tensor, view_of(host)); });
  refused("synchronized", [&] { stream.synchronize(); });
  refused("nest", [&] { other.replay(); });
  refused("already", [&] { Graph::capture(stream, [] {}); });
  refused("Copy", [&] { run(stream, Copy{}); });
  check_throws({"enqueue"}, [&] { Graph::capture(stream, {}); });
  Graph::capture(stream, [] {}).replay();
  other.replay();
  CHECK(is_all(stream, tensor, 2));
}

DEVICE_TEST_CASE("Another thread's calls stay out of a capture", "[runtime]") {
  const Stream side{stream.device()}, theirs{stream.device()};
  const Tensor tensor = tensor_of(side, 100, 0);
  std::future<void> call;
  const Graph graph = Graph::capture(stream, [&] {
    const Event fork = stream.record();
    side.wait(fork);
    call = std::async(std::launch::async, [&] { run(side, Fill{tensor, 1}); });
    CHECK(call.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
    check_throws({"another thread"},
                 [&] { std::async(std::launch::async, [&] { theirs.wait(fork); }).get(); });
    stream.wait(side.record());
  });
  call.get();
  CHECK(is_all(side, tensor, 1));
  run(side, Fill{tensor, 2});
  side.synchronize();
  graph.replay();
  CHECK(is_all(stream, tensor, 2));
}

bool replays_across(const Stream& origin, const Stream& side) {
  bool right = true;
  for (int round = 1; round <= 50; ++round) {
    const Tensor tensor = tensor_of(origin, 10, 0);
    Graph::capture(origin, [&] {
      side.wait(origin.record());
      run(side, Fill{tensor, 1.0 * round});
      origin.wait(side.record());
    }).replay();
    right = right && is_all(origin, tensor, round);
  }
  return right;
}

// ThreadSanitizer sees two streams locked in both orders, but not the one lock that is held around
// both. A real deadlock would hang the test.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* __tsan_default_suppressions() { return "deadlock:replays_across"; }

DEVICE_TEST_CASE("Two threads capture and replay over each other's streams", "[runtime]") {
  const Stream other{stream.device()};
  auto crossed = std::async(std::launch::async, replays_across, other, stream);
  CHECK(replays_across(stream, other));
  CHECK(crossed.get());
}

DEVICE_TEST_CASE("A graph keeps the pinned tensors that it is told of, or that its ops use",
                 "[runtime]") {
  Tensor pinned = pinned_bytes(stream.device(), 4000);
  const void* const address = pinned.data();
  const Graph graph = Graph::capture(stream, [&] {
    stream.device() == Device::cpu() ? run(stream, Fill{pinned, 1}) : note_use(stream, pinned);
  });
  const std::size_t pending = MemoryPool::pinned(stream.device()).stats().pending;
  pinned = {};
  CHECK(MemoryPool::pinned(stream.device()).stats().pending >= pending + 4000);
  CHECK(pinned_bytes(stream.device(), 4000).data() != address);
  graph.replay();
}

}  // namespace
}  // namespace dlops::test
